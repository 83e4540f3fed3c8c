"""Serves one of Gyre's MLPs in PyTorch, behind Ray Serve and uvicorn alone, and prints what wrk measures as JSON.

Ray Serve has its settings for throughput and no access log. It is tried with and without batching, and on one replica
and on one for each core; the best counts. uvicorn has a process for each core, uvloop, httptools and no framework.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Awaitable, Callable
from pathlib import Path

import ddp
import torch
from safetensors.torch import load_file

NAMES = [f"x{i:04d}" for i in range(64)]
Row = dict[str, float]
Answer = dict[str, str | dict[str, float]]
Message = dict[str, str | int | bytes | list[tuple[bytes, bytes]]]


class Model:
    def __init__(self) -> None:
        self.net = ddp.network([64, 256, 256, 10]).eval()
        self.net.load_state_dict(load_file(max(Path(os.environ["MODEL"]).glob("step-*")) / "model.safetensors"))
        self.mean, self.scale = torch.zeros(64), torch.ones(64)

    def answer(self, rows: list[Row]) -> list[Answer]:
        with torch.inference_mode():
            x = (torch.tensor([[row[name] for name in NAMES] for row in rows]) - self.mean) / self.scale
            every = self.net(x).softmax(1).tolist()
        return [
            {"prediction": str(p.index(max(p))), "probabilities": dict(zip("0123456789", p, strict=True))}
            for p in every
        ]


def bare() -> Callable[
    [Message, Callable[[], Awaitable[dict[str, bytes]]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]:
    model = Model()

    async def app(
        _: Message, receive: Callable[[], Awaitable[dict[str, bytes]]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body = json.dumps({"predictions": model.answer(json.loads((await receive())["body"])["instances"])}).encode()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    return app


def wrk(port: int, connections: int, seconds: str) -> dict[str, float]:
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout",
        "30",
        "-s",
        sys.argv[2],
        f"http://127.0.0.1:{port}/predict",
    ]
    got: dict[str, float] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
    assert got["Failed"] == 0, got
    return got


def on_uvicorn(rounds: int, seconds: str, cores: int) -> list[float]:
    options = f"--factory --port 8001 --workers {cores} --loop uvloop --http httptools --lifespan off --no-access-log"
    with subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "ray_serve:bare", *options.split()], cwd=Path(__file__).parent
    ) as server:
        try:
            ask = urllib.request.Request(
                "http://127.0.0.1:8001", json.dumps({"instances": [dict.fromkeys(NAMES, 0.5)]}).encode()
            )
            while True:
                try:
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ask)
                    break
                except OSError:
                    assert server.poll() is None
                    time.sleep(0.1)
            wrk(8001, 64, seconds)  # meanwhile the other processes start
            return [wrk(8001, 64, seconds)["Rate"] for _ in range(rounds)]
        finally:
            server.terminate()


def on_ray(rounds: int, seconds: str, cores: int, home: str) -> tuple[list[float], list[float]]:
    import ray
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import JSONResponse

    class Served:
        def __init__(self, batches: bool) -> None:
            import ray_serve

            self.model, self.batches = ray_serve.Model(), batches

        @serve.batch(max_batch_size=64, batch_wait_timeout_s=0)
        async def batch(self, rows: list[Row]) -> list[Answer]:
            return self.model.answer(rows)

        async def __call__(self, request: Request) -> JSONResponse:
            rows = (await request.json())["instances"]
            return JSONResponse(
                {"predictions": [await self.batch(rows[0])] if self.batches else self.model.answer(rows)}
            )

    def deploy(replicas: int, batches: bool) -> float:
        quiet = {"enable_access_log": False, "log_level": "ERROR"}
        serve.run(
            serve.deployment(num_replicas=replicas, max_ongoing_requests=64, logging_config=quiet)(Served).bind(batches)
        )
        wrk(8000, 64, "1")
        return wrk(8000, 64, seconds)["Rate"]

    ray.init(
        num_cpus=2 * cores, include_dashboard=False, _temp_dir=home, _node_ip_address="127.0.0.1", log_to_driver=False
    )
    serve.start(logging_config={"enable_access_log": False, "log_level": "ERROR"})
    tried = {(replicas, batches): deploy(replicas, batches) for replicas in {1, cores} for batches in (False, True)}
    deploy(*max(tried, key=lambda settings: tried[settings]))
    rates = [wrk(8000, 64, seconds)["Rate"] for _ in range(rounds)]
    deploy(1, False)
    return rates, [wrk(8000, 1, seconds)["Median"] for _ in range(rounds)]


def main() -> None:
    rounds, seconds, cores = int(sys.argv[3]), sys.argv[4], int(sys.argv[5])
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:  # Ray's sockets need a short path
        # Without this file, Ray asks cloud services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ.update(
            HOME=home, MODEL=sys.argv[1], PYTHONPATH=str(Path(__file__).parent), RAY_SERVE_THROUGHPUT_OPTIMIZED="1"
        )
        alone = on_uvicorn(rounds, seconds, cores)
        rates, idle = on_ray(rounds, seconds, cores, home)
        print(json.dumps({"Ray": rates, "Idle": idle, "Uvicorn": alone}), flush=True)


if __name__ == "__main__":
    main()

"""Uses Ray's own SDK against the head at RAY_ADDRESS."""

import asyncio
import copy
import zipfile
from pathlib import Path

from ray.job_submission import JobSubmissionClient

client = JobSubmissionClient()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def wheel(folder, name, value):
    path, info = Path(folder, f"{name}-1.0-py3-none-any.whl"), f"{name}-1.0.dist-info"
    with zipfile.ZipFile(path, "w") as z:
        z.writestr(f"{name}.py", f"value = {value!r}\n")
        z.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        z.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        z.writestr(f"{info}/RECORD", "")
    return str(path)


def run(want, entrypoint, **more):
    job = client.submit_job(entrypoint=entrypoint, **copy.deepcopy(more))  # it writes URIs into what it is given

    async def tail():
        return "".join([text async for text in client.tail_job_logs(job)])

    log, info = asyncio.run(tail()), client.get_job_info(job)
    assert info.status == want and log == client.get_job_logs(job), (info, log)
    return info, log


write("mods/mine/__init__.py", "value = 'module'")
write("code/main.py", "import sys, mine, loose, local, numpy\nprint(mine.value, loose.value, local.value, sys.prefix)")
local = "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/" + Path(wheel("code", "local", "first")).name
env = {"working_dir": "code", "py_modules": ["mods/mine", wheel(".", "loose", "wheel")], "pip": ["--no-index", local]}
_, first = run("SUCCEEDED", "python main.py", runtime_env=env)
assert first.startswith("module wheel first "), first

# The environment is used again, until the wheel changes.
run("SUCCEEDED", 'touch "$VIRTUAL_ENV/mark"', runtime_env=env)
run("SUCCEEDED", 'test -e "$VIRTUAL_ENV/mark"', runtime_env=env)
wheel("code", "local", "second")
_, second = run("SUCCEEDED", "python main.py", runtime_env=env)
assert second.startswith("module wheel second ") and first.split()[-1] != second.split()[-1], second

info, log = run("FAILED", "true", runtime_env={"pip": ["--no-index", "absent"]})
assert info.error_type == "RUNTIME_ENV_SETUP_FAILURE" and "pip" in info.message and "absent" in log, info
info, _ = run("FAILED", "true", runtime_env={"conda": "base"})
assert "conda is not supported" in info.message, info

info, log = run(
    "FAILED",
    r"hostname; printf '%s\r\377' $A; exit 7",
    runtime_env={"env_vars": {"A": "é"}},
    metadata={"k": "v"},
    entrypoint_num_cpus=0.5,
    entrypoint_memory=100_000_000,
    entrypoint_resources={"ssd": 1},
)
assert (log, info.driver_exit_code, info.metadata) == ("b\né\r\ufffd", 7, {"k": "v"}), (info, log)
assert client.delete_job(info.submission_id) and len(client.list_jobs()) == 6
print("all is well")

"""blas.py SECONDS FORM,M,N,K...: times OpenBLAS's sgemm, less the cost of a call from Python, and prints JSON."""

import ctypes
import json
import sys
import time
from pathlib import Path

import numpy as np

ROW_MAJOR, FORMS = 101, {"N": 111, "T": 112}
sgemm = ctypes.CDLL(str(Path(sys.prefix, "lib", "libopenblas.so.0"))).cblas_sgemm


def matrix(size: int) -> np.ndarray:
    """Starts on a cache line, as Gyre's do."""
    room = np.empty(size + 16, dtype=np.float32)
    values = room[-room.ctypes.data // 4 % 16 :][:size]
    values[:] = np.arange(size) % 7 - 2.5
    return values


def measure(turn: float, form: str, m: int, n: int, k: int) -> dict[str, float]:
    a, b, c = matrix(m * k), matrix(k * n), matrix(m * n)
    calls = max(1, int(1e8 / (2 * m * n * k)))

    def best(rows: int, seconds: float) -> float:
        number, real, at = ctypes.c_int, ctypes.c_float, ctypes.c_void_p
        args = (
            *map(number, (ROW_MAJOR, FORMS[form[0]], FORMS[form[1]], rows, n, k)),
            *(real(1), at(a.ctypes.data), number(m if form[0] == "T" else k)),
            *(at(b.ctypes.data), number(k if form[1] == "T" else n), real(0), at(c.ctypes.data), number(n)),
        )
        began, times = time.perf_counter(), list[float]()
        while time.perf_counter() - began < seconds or not times:
            batch = time.perf_counter()
            for _ in range(calls):
                sgemm(*args)
            times.append((time.perf_counter() - batch) / calls)
        return min(times)

    seconds = best(m, turn)
    seconds = max(seconds - best(0, turn / 4), seconds / 10)
    return {"Rate": 2 * m * n * k / seconds, "Sum": float(c @ (np.arange(m * n) % 5 + 1.0))}


if __name__ == "__main__":
    products = [product.split(",") for product in sys.argv[2:]]
    print(json.dumps([measure(float(sys.argv[1]), form, int(m), int(n), int(k)) for form, m, n, k in products]))

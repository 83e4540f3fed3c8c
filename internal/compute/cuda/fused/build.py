"""Compiles the Triton kernels for gen, which runs it as `build.py PTXAS ARCHIVE`.

It writes each variant's PTX to the archive, and prints the kernels' parameters and the variants as JSON. It fails if a
variant spills registers or needs more shared memory than every card has.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product

import attention
import norm
import pointwise
import triton
from triton.backends.compiler import GPUTarget

KERNELS = {
    kernel.__name__: kernel
    for kernel in (
        *(attention.attend, attention.attend_query_grad, attention.attend_key_grad, norm.norm, norm.norm_grad),
        *(pointwise.rope, pointwise.swiglu, pointwise.swiglu_grad, pointwise.adamw),
    )
}
TYPES = {"Floats": "*fp32", "Updated": "*fp32", "Doubles": "*fp64", "Bfloats": "*bf16", "Ints": "*i32", "Keys": "*u64"}
TYPES |= {"int": "i32", "Flag": "i32", "Eights": "i32", "Fours": "i32", "float": "fp32"}
# A pointer's multiple is in bytes.
MULTIPLES = {"Values": 16, "Floats": 16, "Updated": 16, "Doubles": 16, "Bfloats": 16, "Eights": 8, "Fours": 4}
# The most shared memory of a block. Code for 80 must run on every later card, and the smallest have 99 KiB.
MOST_SHARED = {80: 99 << 10, 90: 227 << 10}
# That of driver 535.
PTX_VERSION = 82

# (OWN, OTHER, warps, stages) of attend, attend_query_grad and attend_key_grad, by capability, type, SIZE and dropout.
# They were chosen to spill no register, and have never been timed.
TILES = {
    (90, "bf16", 64, False): ((128, 64, 8, 3), (128, 64, 8, 3), (128, 64, 8, 3)),
    (90, "bf16", 128, False): ((128, 64, 8, 3), (128, 64, 8, 3), (128, 32, 8, 3)),
    (80, "bf16", 64, False): ((128, 64, 8, 3), (64, 64, 4, 3), (64, 32, 4, 3)),
    (80, "bf16", 128, False): ((128, 32, 8, 3), (64, 32, 4, 2), (64, 16, 4, 2)),
    (80, "bf16", 64, True): ((64, 32, 4, 2), (64, 32, 4, 2), (64, 32, 4, 2)),
    (80, "bf16", 128, True): ((64, 32, 4, 2), (64, 16, 4, 2), (32, 16, 4, 2)),
    (80, "fp32", 64, False): ((64, 16, 4, 2), (32, 32, 4, 2), (32, 16, 4, 2)),
    (80, "fp32", 128, False): ((16, 16, 4, 2), (16, 16, 4, 1), (16, 16, 8, 1)),
    (80, "fp32", 64, True): ((64, 16, 4, 2), (32, 16, 4, 2), (32, 16, 4, 2)),
    (80, "fp32", 128, True): ((16, 16, 4, 2), (16, 16, 4, 1), (16, 16, 8, 1)),
}


@dataclass(frozen=True)
class Variant:
    kernel: str
    dtype: str
    constants: dict[str, int] = field(default_factory=dict)
    warps: int = 4
    stages: int = 1
    capability: int = 80

    @property
    def name(self) -> str:
        size, dropout = self.constants.get("SIZE", 0), "_dropout" * self.constants.get("DROPOUT", 0)
        return f"{self.kernel}_{self.dtype}{f'_{size}' if size else ''}{dropout}_sm{self.capability}"


def variants() -> Iterator[Variant]:
    for (capability, dtype, size, dropout), tiles in TILES.items():
        for kernel, (own, other, warps, stages) in zip(list(KERNELS)[:3], tiles, strict=True):
            constants = {"SIZE": size, "OWN": own, "OTHER": other, "DROPOUT": dropout}
            yield Variant(kernel, dtype, constants, warps, stages, capability)
    for dtype in ("bf16", "fp32"):
        for kernel, size in product(("norm", "norm_grad"), (256, 1024, 2048, 4096, 8192)):
            yield Variant(kernel, dtype, {"SIZE": size}, warps=min(size // 256, 16))
        for size in (64, 128):
            yield Variant("rope", dtype, {"SIZE": size, "OWN": 1024 // size})
        for kernel in ("swiglu", "swiglu_grad"):
            yield Variant(kernel, dtype, {"OWN": 1024})
    yield Variant("adamw", "fp32", {"OWN": 512})


def parameters(kernel: str) -> dict[str, str]:
    kinds = KERNELS[kernel].fn.__annotations__
    return {name: kind for name, kind in kinds.items() if name != "return" and kind != "tl.constexpr"}


def assemble(ptx: str, card: str) -> tuple[int, int]:
    """Returns the registers of a thread, and the bytes that it spills."""
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        print(ptx, file=file, flush=True)
        command = [sys.argv[1], "--verbose", "--gpu-name", card, "-o", os.devnull, file.name]
        log = subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr
    return int(re.findall(r"Used (\d+) registers", log)[0]), sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))


def build(variant: Variant) -> tuple[str, dict[str, object], list[str]]:
    """Returns a variant's PTX, what a launch must know of it, and what is wrong with it."""
    kinds = parameters(variant.kernel)
    signature = {name: TYPES.get(kind, "*" + variant.dtype) for name, kind in kinds.items()}
    signature |= dict.fromkeys(variant.constants, "constexpr")
    hints = {(i,): [["tt.divisibility", MULTIPLES[k]]] for i, k in enumerate(kinds.values()) if k in MULTIPLES}
    options = {"num_warps": variant.warps, "num_stages": variant.stages, "ptx_version": PTX_VERSION}
    if variant.kernel == "adamw":  # which rounds after each operation, and keeps subnormal numbers
        options |= {"enable_fp_fusion": False, "enable_reflect_ftz": False}
    source = triton.compiler.ASTSource(KERNELS[variant.kernel], signature, variant.constants, hints)
    compiled = triton.compile(source, GPUTarget("cuda", variant.capability, 32), options)
    ptx = "".join(line + "\n" for line in re.sub(r"[ \t]*//.*", "", compiled.asm["ptx"]).splitlines() if line.strip())
    meta, faults, registers = compiled.metadata, [], 0
    for card in ["sm_90a"] if variant.capability == 90 else ["sm_90", "sm_80"]:
        registers, spilled = assemble(ptx, card)
        if spilled:
            faults.append(f"{variant.name} spills {spilled} bytes on {card}")
    if meta.shared > MOST_SHARED[variant.capability]:
        faults.append(f"{variant.name} needs {meta.shared} bytes of shared memory")
    if meta.global_scratch_size or meta.profile_scratch_size or re.search(r"\b(atom|red)\.", ptx):
        faults.append(f"{variant.name} needs scratch memory or atomics")
    facts = {"name": variant.name, "kernel": variant.kernel, "dtype": variant.dtype, "capability": variant.capability}
    facts |= {"threads": 32 * meta.num_warps, "shared": meta.shared, "registers": registers}
    facts |= {name: int(value) for name, value in variant.constants.items()}
    # Triton adds pointers to scratch memory after the kernel's own parameters.
    return ptx, facts | {"hidden": len(re.findall(r"(?m)^\s*\.param ", ptx)) - len(kinds)}, faults


def main() -> None:
    os.environ |= {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_PTXAS_PATH": sys.argv[1]}
    with ProcessPoolExecutor() as pool:
        built = list(pool.map(build, variants()))
    if faults := [fault for _, _, own in built for fault in own]:
        sys.exit("\n".join(faults))
    with zipfile.ZipFile(sys.argv[2], "w") as archive:
        for ptx, facts, _ in built:  # with no dates, so that the same kernels give the same file
            archive.writestr(zipfile.ZipInfo(f"{facts['name']}.ptx"), ptx, zipfile.ZIP_DEFLATED, 9)
    kernels = [{"name": n, "doc": k.fn.__doc__, "parameters": list(parameters(n).items())} for n, k in KERNELS.items()]
    json.dump({"kernels": kernels, "variants": [facts for _, facts, _ in built]}, sys.stdout)


if __name__ == "__main__":
    main()

"""SASS, the machine code that NVIDIA's `ptxas` makes of PTX. Neither it nor `nvdisasm` needs a GPU.

    ld.global.nc.b32 %r4, [%rd14];     →     LDG.E.CONSTANT R2, [R2.64];

PTX has as many registers as it likes. Only here are they allotted, and so counted.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from compiler.backend.llvm.locations import Annotated, binding_at
from compiler.errors import DeviceError

from .ptx import INSTALL_THE_EXTRA, NVPTX


class MachineCode(NamedTuple):
    code: Annotated
    registers: int  # for each thread
    shared_bytes: int  # for each block
    spilled_bytes: int  # of each thread's values, which found no register


def assemble(ptx: str, architecture: str = NVPTX.cpu) -> MachineCode:
    """If the text has several kernels, the figures are the largest of theirs."""
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        # LLVM marks any PTX with locations as a debug build, which `ptxas` would not optimise.
        source.write_text(re.sub(r"(\.target \w+), debug", r"\1", ptx), encoding="ascii")
        report = _run("ptxas", "-v", "-lineinfo", f"-arch={architecture}", source, "-o", binary)
        listing = _run("nvdisasm", "--print-code", "--print-line-info", binary)
    figures = (
        max(map(int, re.findall(rf"(\d+) {unit}", report)), default=0)
        for unit in ("registers", "bytes smem", "bytes spill stores")
    )
    return MachineCode(_instructions(listing), *figures)


def _run(tool: str, *arguments: str | Path) -> str:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility

        path = find_nvidia_binary_utility(tool)
    except ImportError:
        path = None
    if path is None:
        raise DeviceError(f"NVIDIA's `{tool}` is not installed", INSTALL_THE_EXTRA)
    done = subprocess.run([path, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise DeviceError(f"`{tool}` failed: {done.stderr.strip()}")
    return done.stdout + done.stderr


def _instructions(listing: str) -> Annotated:
    lines: list[str] = []
    ids: list[int | None] = []
    current = None
    for line in listing.split("\n"):
        if found := re.search(r'//## File "bindings", line (\d+)', line):
            current = binding_at(found[1])
        elif found := re.match(r"\s*/\*\w+\*/\s+(?!NOP)(.*?) ?;", line):
            lines.append(f"  {found[1]};")
            ids.append(current)
        elif re.fullmatch(r"\.L_\w+:|kernel_\d+:", line):
            lines.append(line)
            ids.append(None)
    return Annotated("\n".join(lines), ids)

"""Each kernel in each of its forms: plain loops, scheduled loops, LLVM IR and assembly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.tooling.builds import (
    AARCH64,
    PRODUCT,
    Build,
    Reader,
    grid,
    host,
    inspection,
    nest,
    readers,
)
from compiler.tooling.ir import Binding, memoized, outputs
from explorer.model.pipeline import targets_of
from explorer.model.session import Session

from ..listing import lines_of
from ..native import build_of
from . import gpu

Kernel = tuple[Reader, Binding]

TARGETS = {"cpu": "CPU", "cuda-emulator": "GPU, emulated", "cuda": "GPU"}


def kernels(session: Session) -> dict[str, Any]:
    program = session.program
    forms = {"loops": "Loops", "scheduled": "Scheduled"}
    if program.target.is_gpu:
        forms |= {"threads": "Threads", "llvm": "LLVM IR", "ptx": "PTX", "sass": "SASS"}
    else:
        processor = host().triple.partition("-")[0].replace("_", "-")
        forms |= {"llvm": "LLVM IR", "assembly": f"Assembly: {processor}", "aarch64": "AArch64"}
    rows = [
        reader.heading(x)
        | {"grid": grid(reader, x) if program.target.is_gpu else None, "tiled": x.op is PRODUCT}
        for reader, x in kernels_of(session, False).values()
    ]
    return {"kernels": rows, "forms": forms}


def targets(session: Session) -> dict[str, Any]:
    """Apart from `kernels`, since a schedule that is refused must leave a way out."""
    offered = [(name, TARGETS[name]) for name in targets_of(session.source)]
    return {"chosen": session.program.target.name, "offered": offered}


@memoized
def kernels_of(session: Session, bound: bool) -> dict[int, Kernel]:
    build = build_of(session, bound)
    read = readers(build, -1, session.example.current_sizes())
    return {binding.id: (read(function), binding) for function, binding in build.kernels_at(-1)}


def code(session: Session, kernel: int | None, form: str, bound: bool = False) -> dict[str, Any]:
    """One form of the kernel with that id, or of the whole program.

    With `bound`, it is the code that does that kernel's work once the sizes are bound.
    """
    build = build_of(session, bound)
    if kernel is None:
        if form in ("loops", "scheduled"):
            return _whole(build, form)
        if build.is_gpu:
            return gpu.machine_code(build, list(kernels_of(session, bound)), form)
        return _machine_code(build, [None], form)
    chosen, remark = [kernels_of(session, False)[kernel]], ""
    if bound:
        chosen, remark = _twins(chosen[0], list(kernels_of(session, True).values()))
    if build.is_gpu and form == "loops":
        reader, launch = chosen[0]
        plain, remark = gpu.before_the_steps(build, launch)
        found = _listing([(reader, [plain])])
    elif form == "loops":
        found = _listing([(reader, [reader.before_scheduling(x)]) for reader, x in chosen])
    elif form == "scheduled":
        found = {"nest": [node for reader, binding in chosen for node in nest(reader, [binding])]}
        found |= {"steps": build.steps_of(kernel)} if build.is_gpu else {}
    elif build.is_gpu:
        return gpu.machine_code(build, [kernel], form)
    else:
        found = _machine_code(build, [binding.id for _, binding in chosen], form)
        if any(binding.op is PRODUCT for _, binding in chosen):
            remark += " A tiled product calls a routine that all programs share. This is the call."
    return {**found, "remark": remark.strip()}


def _twins(kernel: Kernel, others: list[Kernel]) -> tuple[list[Kernel], str]:
    """The kernels of the bound build that write the same arrays, and a remark if they do more."""

    def arrays(kernel: Kernel) -> set[tuple[str, str]]:
        reader, binding = kernel
        return {(reader.function.name, reader.name(var)) for var in outputs(binding)}

    found = [other for other in others if arrays(other) & arrays(kernel)]
    if not found:
        return [], "At these sizes no kernel writes this. It was fused into its readers, or folded."
    names = [reader.heading(binding)["name"] for reader, binding in found]
    is_same = list(map(arrays, found)) == [arrays(kernel)]
    return found, "" if is_same else f"At these sizes the work is divided as: {'; '.join(names)}."


def _listing(parts: Sequence[tuple[Reader, Sequence[Binding]]]) -> dict[str, Any]:
    lines = [
        {"text": "    " * line.depth + line.text, "subjects": subjects}
        for reader, bindings in parts
        for line, subjects in reader.lines(bindings)
    ]
    return {"language": "python", "lines": lines}


def _whole(build: Build, form: str) -> dict[str, Any]:
    """The compiler's own listing, before `Schedule` or at the end."""
    module = (build.module_at("kernels") if form == "loops" else None) or build.stages[-1].after
    lineage = next(x for s, x in zip(build.stages, build.lineages) if s.after is module)
    return {"language": "python", "lines": lines_of(module, lineage)}


def _machine_code(build: Build, ids: Sequence[int | None], form: str) -> dict[str, Any]:
    of = inspection.llvm_of if form == "llvm" else inspection.assembly_of
    found = [of(build.native, id_, AARCH64 if form == "aarch64" else None) for id_ in ids]
    return {"language": "llvm" if form == "llvm" else "assembly", "lines": build.lines(found)}

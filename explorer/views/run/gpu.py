"""A GPU's kernel in each of its forms: plain loops, the steps, LLVM IR, PTX and SASS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.backend.gpu import inspection
from compiler.backend.gpu.ptx import NVPTX
from compiler.errors import DeviceError
from compiler.ir.nodes import Binding
from compiler.lowering.loops import LOOP
from compiler.lowering.steps.step import Step
from compiler.tooling.builds.build import Build
from compiler.tooling.builds.nests import owners_at
from compiler.tooling.records.lineage import outputs


def before_the_steps(build: Build, launch: Binding) -> tuple[Binding, str]:
    """Its loops under the names that steps know them by, and a remark if they do more than it."""
    forms = (binding for rewrite in build.stages[-1].rewrites for binding in rewrite.consumed)
    plain = next((x for x in forms if x.id == launch.id and x.op is LOOP), launch)
    is_cut = not set(outputs(launch)) <= set(outputs(plain))
    return plain, "The steps cut these loops in several kernels, and this is the first." * is_cut


def steps_of(build: Build, kernel: int) -> list[str]:
    """Those that led to it, as one would write them."""
    owners = owners_at(build, -1)
    return [
        str(rewrite.detail)
        for rewrite in build.stages[-1].rewrites
        if isinstance(rewrite.detail, Step) and owners.get(rewrite.consumed[0].id) == owners[kernel]
    ]


def machine_code(build: Build, ids: Sequence[int], form: str) -> dict[str, Any]:
    native = build.native
    if form != "sass":
        of = inspection.llvm_of if form == "llvm" else inspection.ptx_of
        return {"language": form, "lines": build.lines(of(native, id_) for id_ in ids)}
    try:
        found = [inspection.sass_of(native, id_) for id_ in ids]
    except DeviceError as error:
        return {"lines": [], "remark": f"{error.problem}. {error.advice}"}
    uses = {
        name: max((getattr(each, name) for each in found), default=0)
        for name in ("registers", "shared_bytes", "spilled_bytes")
    }
    uses |= {"architecture": NVPTX.cpu, "several": len(found) > 1}
    return {"language": "ptx", "lines": build.lines(each.code for each in found), "uses": uses}

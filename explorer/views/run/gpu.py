"""A GPU's kernel in each of its forms: plain loops, the steps, LLVM IR, PTX and SASS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.errors import DeviceError
from compiler.tooling.builds import LOOP, NVPTX, Build, gpu_inspection
from compiler.tooling.ir import Binding, outputs


def before_the_steps(build: Build, launch: Binding) -> tuple[Binding, str]:
    """Its loops under the names that steps know them by, and a remark if they do more than it."""
    forms = (binding for rewrite in build.stages[-1].rewrites for binding in rewrite.consumed)
    plain = next((x for x in forms if x.id == launch.id and x.op is LOOP), launch)
    is_cut = not set(outputs(launch)) <= set(outputs(plain))
    return plain, "The steps cut these loops in several kernels, and this is the first." * is_cut


def machine_code(build: Build, ids: Sequence[int], form: str) -> dict[str, Any]:
    native = build.native
    if form != "sass":
        of = gpu_inspection.llvm_of if form == "llvm" else gpu_inspection.ptx_of
        return {"language": form, "lines": build.lines(of(native, id_) for id_ in ids)}
    try:
        found = [gpu_inspection.sass_of(native, id_) for id_ in ids]
    except DeviceError as error:
        return {"lines": [], "remark": f"{error.problem}. {error.advice}"}
    uses = {
        name: max((getattr(each, name) for each in found), default=0)
        for name in ("registers", "shared_bytes", "spilled_bytes")
    }
    uses |= {"architecture": NVPTX.cpu, "several": len(found) > 1}
    return {"language": "ptx", "lines": build.lines(each.code for each in found), "uses": uses}

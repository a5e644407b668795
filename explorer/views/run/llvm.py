"""What LLVM's own passes do to a kernel, after ours."""

from __future__ import annotations

import itertools
from typing import Any

from compiler.tooling.builds import inspection
from explorer.model.session import Session

from ..diff import diff
from ..native import general

PURPOSES = {
    "AlwaysInliner": "Writes out each small routine, such as a vector `exp`, where it is called.",
    "SROA": "Scalar replacement of aggregates: variables on the stack (`alloca`) become registers, "
    "with a `phi` where paths meet.",
    "InstCombine": "Rewrites instructions into fewer or simpler ones, and folds constants.",
    "SimplifyCFG": "Simplifies the control-flow graph: joins blocks, drops those that nothing "
    "reaches, and turns short branches into `select`.",
}
NO_FUNCTION = "A tiled product is one call of a routine that all programs share."


def llvm(session: Session, kernel: int | None) -> dict[str, Any]:
    """A diff for each pass over that kernel, or over the code that calls the kernels."""
    build = general(session.program)
    forms = inspection.llvm_passes(build.native, kernel)
    listings = [build.lines([form]) for form in forms.values()]
    passes = []
    for name, (before, after) in zip(list(forms)[1:], itertools.pairwise(listings)):
        found = diff(before, after, "llvm")
        is_changed = found["removed"] or found["added"]
        passes.append({"name": name, "purpose": PURPOSES[name], "diff": is_changed and found})
    return {"passes": passes, "last": listings[-1]} if forms else {"remark": NO_FUNCTION}

"""The Run view: the results, each kernel from plain loops down to assembly, and the memory plan."""

from __future__ import annotations

from collections.abc import Iterator

from ...session import Session
from ..lowering.buffers import buffers
from ..lowering.nests import nests
from ..view import OPTIONAL, Question, View
from .code import code, kernels
from .results import measure, start, wait


def _ids(session: Session) -> list[int | None]:
    return [*(kernel["id"] for kernel in kernels(session)["kernels"]), None]


def _code(kernel: int | None, form: str) -> Question:
    return "run.code", {"kernel": kernel, "form": form, "bound": False}


def _opening(session: Session, options: object) -> Iterator[Question]:
    yield "run.kernels", {}
    yield _code(_ids(session)[0], "loops")


def _exported(session: Session) -> Iterator[Question]:
    yield from [("run.kernels", {}), ("run.buffers", {"bound": False})]
    ids = _ids(session)
    yield from (_code(id_, form) for id_ in ids for form in ("loops", "scheduled"))
    yield OPTIONAL  # The rest needs LLVM.
    yield "run.measure", {}
    for forms in (("llvm", "assembly"), ("aarch64",)):
        yield from (_code(id_, form) for id_ in ids for form in forms)


VIEW = View(
    "run", "Run", [kernels, code, buffers, nests, start, wait, measure], _opening, _exported
)

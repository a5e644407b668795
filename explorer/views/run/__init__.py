"""The Run view: the results, each kernel from plain loops down to assembly, and the memory plan."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.model.session import Session

from ..lowering import buffers, nests
from ..strip import reaches_llvm
from ..view import OPTIONAL, Question, View
from .accesses import threads
from .code import code, kernels, targets
from .costs import costs
from .llvm import llvm
from .results import measure, start, wait
from .still import still


def _ids(session: Session) -> list[int | None]:
    return [*(kernel["id"] for kernel in kernels(session)["kernels"]), None]


def _code(kernel: int | None, form: str) -> Question:
    return "run.code", {"kernel": kernel, "form": form, "bound": False}


def below_the_passes(session: Session) -> Iterator[Question]:
    """What the Passes view asks of native code: its costs, and LLVM's passes."""
    if reaches_llvm(session.program):
        yield from [("run.kernels", {}), ("run.costs", {})]
        for id_ in _ids(session):
            yield from [("run.llvm", {"kernel": id_}), _code(id_, "assembly")]


def _opening(session: Session, options: object) -> Iterator[Question]:
    yield from [("run.targets", {}), ("run.kernels", {})]
    yield _code(_ids(session)[0], "scheduled" if session.program.target.is_gpu else "loops")


def _exported(session: Session) -> Iterator[Question]:
    yield from [("run.targets", {}), ("run.kernels", {})]
    ids, is_gpu = _ids(session), session.program.target.is_gpu
    if not is_gpu:
        yield "run.buffers", {"bound": False}
    yield OPTIONAL
    yield "run.measure", {}
    yield from [("run.costs", {})] * (not is_gpu)
    yield from (_code(id_, form) for id_ in ids for form in ("loops", "scheduled"))
    if is_gpu:
        yield from (("run.threads", {"kernel": id_}) for id_ in ids)
    for forms in (("llvm", "ptx"), ("sass",)) if is_gpu else (("llvm", "assembly"), ("aarch64",)):
        yield from (_code(id_, form) for id_ in ids for form in forms)


VIEW = View(
    "run",
    "Run",
    [targets, kernels, code, threads, buffers, nests, start, wait, measure, costs, llvm],
    _opening,
    _exported,
    still,
)

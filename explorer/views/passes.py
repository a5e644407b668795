"""The Passes view: each stage before and after, its rewrites one by one, and its refusals."""

from __future__ import annotations

import base64
import contextlib
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from compiler.errors import ArgumentError, CompilerError
from compiler.tooling.calls import interpret
from compiler.tooling.ir import CONTROL, Binding, outputs, within
from compiler.tooling.ir import operations as operations_of
from compiler.tooling.records import Refusal, Rewrite

from ..graph.differences import changes
from ..graph.files import graph_file, listing_file
from ..graph.gradient import gradient_picture
from ..graph.ladders import Data, with_error
from ..graph.overview import overview
from ..graph.pictures import operations_in, picture, row_of, step_picture
from ..graph.places import words
from ..graph.steps import subject_of
from ..model.program import Program
from ..model.provenance import lineage
from ..model.session import Session
from . import lowering
from . import run as run_view
from .comparison import result_at, verdict
from .listing import lines_of
from .strip import is_large, strip
from .view import OPTIONAL, Options, Question, View

PAGE = 40  # rewrites in one answer
MOST_REFUSALS = 200
LOCAL_RULE = "From the adjoint of its result, this rule gives those of its operands."
LADDER_LEVELS = ("graph", "kernels")  # Loops and buffers have pictures of their own.


def has_ladder(program: Program, index: int) -> bool:
    return program.stage(index).after.level in LADDER_LEVELS


def _purpose(program: Program, index: int) -> str:
    """For a pass, the first paragraph of its own docstring."""
    if index == 0:
        return "Your function as it was captured. Open a statement to see its operations."
    if index < len(program.first_stages):
        return "Adds the backward sweep. Its formulas are tidied: open one to see what runs."
    text = inspect.getdoc(program.step(index).run) or ""
    return " ".join(text.split("\n\n")[0].split())


def statements(session: Session) -> Data:
    """The source's statements, each beside its adjoint if there is a gradient."""
    return picture(session.program, len(session.program.first_stages) - 1, session.args)


def stage(session: Session, stage: int) -> Data:
    """What one pass did and refused to do."""
    program = session.program
    found = program.stage(stage)
    is_drawn = has_ladder(program, stage)
    drawn: Data | None
    is_pending = found is session.gradient and is_large(program)
    if is_pending:
        drawn = gradient_picture(program, derived=False)
    else:
        drawn = picture(program, stage, session.args) if is_drawn else None
    if program.failure and drawn:
        drawn = with_error(program, drawn, program.failure)
    tally: dict[str, Data] = {}
    for number, rewrite in enumerate(found.rewrites, 1):
        tally.setdefault(rewrite.rule, {"rule": rewrite.rule, "first": number, "count": 0})
        tally[rewrite.rule]["count"] += 1
    refusals = _refusals(program, stage)
    changed = changes(program, stage)
    dropped = [name for name in found.before.functions if name not in found.after.functions]
    removed = [changed.before[id_] for id_ in changed.removed]
    added = [changed.after[id_] for id_ in changed.added]
    return {
        "name": found.name,
        "level": found.after.level,
        "purpose": _purpose(program, stage),
        "picture": drawn,
        "pending": is_pending,  # `statements` has the picture with its formulas
        "lowering": any(lowering.questions(session, stage)),
        "overview": overview(program) if stage == 0 and not program.failure else None,
        "failure": program.failure and program.failure.advice,
        "rewrites": len(found.rewrites),
        "page": PAGE,
        "tally": list(tally.values()),
        "dropped": dropped,
        "refusals": refusals[:MOST_REFUSALS],
        "more_refusals": len(refusals[MOST_REFUSALS:]),
        "removed": sorted(_lines_of(removed)),
        "added": sorted(_lines_of(added)),
    }


def _refusals(program: Program, index: int) -> list[Data]:
    """Those that read alike, as those of like layers do, are given once with their number."""
    known, names = lineage(program, index), words(program)
    alike: dict[tuple[str, ...], list[Refusal]] = defaultdict(list)
    for refusal in program.stage(index).refusals:
        reason = names.reworded(refusal.reason, refusal.bindings)
        # Of a kernel's results, the one that the reason speaks of.
        called = ([*map(names.name, outputs(b))] or [b.op.name] for b in refusal.bindings)
        about = (min(texts, key=lambda text: f"`{text}`" not in reason) for texts in called)
        alike[reason, *about].append(refusal)
    return [
        {
            "reason": reason,
            "names": about,
            "times": len(group),
            "subjects": sorted(known.whole(*(b for one in group for b in one.bindings))),
        }
        for (reason, *about), group in alike.items()
    ]


def _lines_of(bindings: Iterable[Binding]) -> Iterator[int]:
    """The ids whose lines in a listing show those operations."""
    for binding in bindings:
        yield from (b.id for b in ([binding] if binding.op in CONTROL else within([binding])))


def steps(session: Session, stage: int, page: int) -> Data:
    """Some rewrites of a pass, each with its rule and its picture."""
    program = session.program
    rewrites, known = program.stage(stage).rewrites, lineage(program, stage)
    numbers = range(len(rewrites))[page * PAGE : (page + 1) * PAGE]
    sources = {rewrites[number].code: rewrites[number] for number in numbers}

    def card(number: int, rewrite: Rewrite) -> Data:
        involved = (*rewrite.consumed, *rewrite.produced, *subject_of(rewrite))
        return {
            "rule": rewrite.rule,
            "identity": rewrite.identity or (LOCAL_RULE if subject_of(rewrite) else ""),
            "code": list(sources).index(rewrite.code),
            "removed": [b.id for b in within(rewrite.consumed)],
            "added": [b.id for b in within(rewrite.produced)],
            "subjects": sorted(known.whole(*involved)),
            **(step_picture(program, stage, number) if has_ladder(program, stage) else {}),
        }

    return {
        "steps": [card(number, rewrites[number]) for number in numbers],
        "codes": [_source(program, rewrite) for rewrite in sources.values()],
    }


def _source(program: Program, rewrite: Rewrite) -> str:
    """Reading it takes a while, and one rule may make thousands of rewrites."""
    if (key := (_source, rewrite.code)) not in program.memo:
        program.memo[key] = rewrite.source
    return program.memo[key]


def operations(session: Session, stage: int, row: int) -> list[Data | None]:
    return operations_in(session.program, stage, row)


def failure(session: Session, stage: int) -> Data | None:
    """The picture of the source or the gradient, with the error that the example raises."""
    error, program = result_at(session, 0), session.program
    if stage >= len(program.first_stages) or not isinstance(error, CompilerError):
        return None
    finished: set[int] = set()
    with contextlib.suppress(CompilerError):  # It is run again, to see how far it comes.
        interpret(program.source, session.args, lambda binding, *_: finished.add(binding.id))
    drawn = picture(program, stage, session.args)
    return with_error(program, drawn, error, finished) if error.stack else None


def listing(session: Session, stage: int) -> list[Data]:
    return lines_of(session.program.stage(stage).after, lineage(session.program, stage))


def saved(
    program: Program,
    index: int,
    suffix: str,
    function: str | None = None,
    example: Sequence[Any] = (),
) -> bytes:
    """The picture of a stage as a file. Of loops and buffers, that is their listing."""
    functions = program.stage(index).after.functions
    if function is not None and function not in functions:
        advice = f"The functions are: {', '.join(functions)}."
        raise ArgumentError(f"there is no function {function!r} at this stage", advice)
    if not has_ladder(program, index):
        found = program.stage(index)
        return listing_file(f"After {found.name}", found.after, suffix, function)
    drawn = picture(program, index, example)
    if program.failure:
        drawn = with_error(program, drawn, program.failure)
    if function is None:
        return graph_file(drawn, suffix)
    own = operations_of(program.stage(index).after.functions[function].body)
    return graph_file(drawn, suffix, {row_of(program, index, b) for b in own})


def file(session: Session, stage: int, suffix: str) -> str:
    return base64.b64encode(saved(session.program, stage, suffix, None, session.args)).decode()


def _opening(session: Session, options: Options) -> Iterator[Question]:
    index = options["stage"]
    yield "passes.strip", {"wait": False}
    yield "passes.stage", {"stage": index}
    yield from lowering.questions(session, index)


def _exported(session: Session) -> Iterator[Question]:
    program, stages = session.program, range(len(session.history))
    yield from (("passes.strip", {"wait": wait}) for wait in (False, True))
    yield from [("passes.statements", {})] * is_large(program)
    for index, found in enumerate(session.history):
        yield "passes.stage", {"stage": index}
        yield from lowering.questions(session, index)
        for page in range(-(-len(found.rewrites) // PAGE)):
            yield "passes.steps", {"stage": index, "page": page}
    yield OPTIONAL
    for request in (*["failure", "verdict"] * (not program.failure), "listing"):
        yield from ((f"passes.{request}", {"stage": index}) for index in stages)
    drawn = [index for index in stages if has_ladder(program, index)]
    for index in drawn:
        rows = (row["index"] for row in picture(program, index)["rows"] if row.get("operations"))
        yield from (("passes.operations", {"stage": index, "row": row}) for row in rows)
    for suffix in (".svg", ".dot"):
        yield from (("passes.file", {"stage": index, "suffix": suffix}) for index in drawn)
    yield from run_view.below_the_passes(session)


def _picture(session: Session, options: Options) -> str:
    return saved(session.program, options["stage"], ".svg", None, session.args).decode()


VIEW = View(
    "passes",
    "Passes",
    [strip, statements, stage, steps, operations, failure, listing, verdict, file],
    _opening,
    _exported,
    _picture,
)

"""Each forward binding beside the bindings of its derivative, with its value and its gradient."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.types import StaticType

from ...graph.labels import one_line, show_atom
from ...graph.timeline import CONTROL
from ...provenance import subject_of
from ...session import Session
from .frames import Frame
from .loops import as_loops, has_kernels
from .region_cards import kernel_loops
from .replay import replay_of
from .summaries import Shelf
from .sweep import Sweep
from .walker import like_the_value

MOST_ROWS = 400  # of one function


def table(session: Session, mode: str, along: int) -> dict[str, Any]:
    run = replay_of(session, mode, along)
    sweep, walker, shelf = run.sweep, run.walker, Shelf()
    derived = _derived_bindings(sweep)
    # A block that ran many times shows the run that the walk comes to first.
    frames: dict[Block, Frame] = {}
    for frame in (*(move.frame for move in walker.moves), *walker.root.walk()):
        frames.setdefault(frame.block, frame)

    def results(block: Block, variables: tuple[Var, ...]) -> list[dict[str, Any]]:
        frame = frames.get(block)
        return [
            {
                "name": var.name,
                "value": frame and shelf.put(frame.read(var)),
                "derivative": frame and shelf.put(like_the_value(walker.get(frame, var), var)),
            }
            for var in variables
        ]

    def row(text: str, depth: int, subjects: list[int], found: Any = (), **more: str) -> dict:
        return {"forward": text, "depth": depth, "subjects": subjects, "results": found, **more}

    def rows(block: Block, depth: int) -> Iterator[dict[str, Any]]:
        for binding in block.bindings:
            own = derived.get(binding.id, [])
            code = {"derived": "\n".join(map(one_line, own)), "loops": _loops(sweep, binding, own)}
            text = one_line(binding)
            if binding.op in CONTROL:
                text = f"{', '.join(map(show_atom, binding.results))} = {text}".removeprefix(" = ")
            yield row(text, depth, [binding.id], results(block, binding.results), **code)
            for side, inner in enumerate(binding.blocks if binding.op in CONTROL else ()):
                if side and inner.bindings:
                    yield row("else:", depth, [binding.id])
                yield from rows(inner, depth + 1)

    functions = []
    for body, name in sweep.blocks.items():
        if body is sweep.source.functions[name].body and body in frames:
            params = [p for p in body.params if not isinstance(p.type, StaticType)]
            found = [row(repr(p), 0, [subject_of(session, p)], results(body, (p,))) for p in params]
            found += rows(body, 0)
            shown = [
                f.title for b, f in frames.items() if sweep.blocks.get(b) == name and f.repeats
            ]
            note = f"The numbers are those of {', '.join(shown[:3])}." if shown else ""
            more = len(found[MOST_ROWS:])
            functions.append({"name": name, "note": note, "rows": found[:MOST_ROWS], "more": more})
    return {"mode": mode, "functions": functions, "shelf": shelf.summaries()}


def _derived_bindings(sweep: Sweep) -> dict[int, list[Binding]]:
    """By the id of the forward binding. What is inside a kernel is left to that kernel."""
    found: dict[int, list[Binding]] = defaultdict(list)
    owner: dict[int, str] = {}  # Forward mode may derive a callee more than once.

    def collect(function: str, block: Block) -> None:
        for binding in block.bindings:
            forward = binding.origin.adjoint_of if sweep.is_derived(binding) else None
            if forward is not None and owner.setdefault(forward.id, function) == function:
                found[forward.id].append(binding)
            for inner in binding.blocks if binding.op in CONTROL else ():
                collect(function, inner)

    for name, function in sweep.stage.after.functions.items():
        if name not in sweep.source.functions:
            collect(name, function.body)
    return found


def _loops(sweep: Sweep, binding: Binding, derived: list[Binding]) -> str:
    block = Block((), tuple(b for b in derived if b.id not in sweep.guards), ())
    own = binding.op not in CONTROL and has_kernels(block)
    return as_loops(block) if own else kernel_loops(sweep, binding)

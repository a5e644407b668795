"""The outline of a program, laid over the frames of one run: the rows that a walk goes along.

    inputs   angle, length
    for _ in range(100):              one page for each iteration that is kept
        speed = speed - sin(angle)    one page, of its operations
            sin(angle)
            speed - sin(angle)        each move of the sweep belongs to one row

A recursion does not nest: all its calls are pages of the outermost one, and a call inside it only
links to its page. So thirty levels take no more room than one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from compiler.tooling.ir import Binding, Block, StaticType, TupleType, Var, is_index
from compiler.tooling.sweeps import Frame, Move, Slot, Slots, Sweep
from compiler.tooling.text import is_library_loop

from ...graph import outline
from ...graph.rows import Row as SourceRow
from .region_cards import skipped_title

HOLDERS = ("loop", "branch", "call")  # the outline's rows whose last binding runs a block


@dataclass(eq=False)
class Page:
    title: str  # "" if it holds the parts of a statement, and not a frame
    number: int = 0  # among the pages of its row; until all are there, that of its frame
    rows: list[Row] = field(default_factory=list)
    moves: list[int] = field(default_factory=list)  # the first and the last of those on it
    left_out: bool = False  # it stands for iterations that were not kept


@dataclass(eq=False)
class Row:
    index: int
    kind: str  # "inputs", "operation", or that of the outline's row
    code: str
    key: str  # the same in each frame
    frame: Frame
    parent: Row | None
    page: Page  # the one that it is on
    tag: str = ""  # as in the outline
    bindings: list[Binding] = field(default_factory=list)  # in its frame, its children's too
    slots: list[Slot] = field(default_factory=list)  # its results
    reads: list[Slot] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    link: tuple[Row, Page] | None = None  # of a recursive call
    first: int | None = None  # of all the moves under it

    @property
    def repeats(self) -> bool:
        """Whether its formulas are those of an iteration. A loop of the library's is one call."""
        return self.kind == "loop" and not any(map(is_library_loop, self.bindings[-1:]))

    @property
    def holds_frames(self) -> bool:
        """Whether a loop, a branch or a call of the user's has its pages in it."""
        if self.kind == "loop" and not self.repeats:
            return False
        return any(page.title or any(x.holds_frames for x in page.rows) for page in self.pages)

    @property
    def opens_first(self) -> bool:
        """Whether it should be open from the start: it repeats, or it is all that there is."""
        if self.kind in ("loop", "iteration") or (self.holds_frames and self.kind != "run"):
            return True
        is_alone = all(row is self or row.kind == "inputs" for row in self.page.rows)
        return is_alone and any(row.pages for page in self.pages for row in page.rows)

    def chain(self) -> Iterator[Row]:
        row: Row | None = self
        while row:
            yield row
            row = row.parent


@dataclass(eq=False)
class WalkStep:
    """A move that is worth showing."""

    move: Move
    row: Row | None
    page: Page | None  # of its row, if it opens one
    sets: list[tuple[Slot, Any]]


class Ladder:
    def __init__(
        self, sweep: Sweep, statements: outline.Outline, root: Frame, moves: list[Move]
    ) -> None:
        self.sweep, self.statements, self.slots = sweep, statements, Slots(sweep)
        self.rows: list[Row] = []
        self.top = Page("")
        self.steps: list[WalkStep] = []
        # The moves that apply a rule, by their frame and the id of their statement.
        self.rules: dict[tuple[Frame, int], list[Move]] = defaultdict(list)
        self._row_of: dict[tuple[Frame, Binding], Row] = {}
        self._places: dict[Frame, tuple[Row | None, Page]] = {root: (None, self.top)}
        for frame in root.walk():  # each before those inside it
            self._lay_out(frame)
        self._follow(moves)

    def _add(self, kind: str, code: str, key: Hashable, frame: Frame, parent: Row | None) -> Row:
        holder, page = self._places[frame]
        if parent is not holder:
            assert parent is not None
            parent.pages = parent.pages or [Page("")]
            page = parent.pages[0]
        self.rows.append(Row(len(self.rows), kind, code, f"{kind} {key}", frame, parent, page))
        page.rows.append(self.rows[-1])
        return self.rows[-1]

    def _lay_out(self, frame: Frame) -> None:
        holder, block = self._places[frame][0], frame.block
        uses = Counter([*block.results, *(var for b in block.bindings for var in b.uses)])
        given = [
            param
            for param in block.params
            if not isinstance(param.type, StaticType) and (uses[param] or not is_index(param))
        ]
        if given:
            caption = "starts from" if not frame.is_call else "given" if holder else "inputs"
            row = self._add("inputs", caption, holder and holder.key, frame, holder)
            row.slots = [x for param in given for x in self.slots.define(frame, param, row)]
        first, made = len(self.rows), dict[SourceRow, Row]()
        for binding, path in self._paths(block):
            if binding in self.slots.shared:
                self.slots.share(frame, binding)
                continue
            parent, runs = holder, frame.inside(binding)
            for level in path:
                if level not in made:
                    made[level] = self._add(level.kind, level.text, level.index, frame, parent)
                    made[level].tag = level.tag
                parent = made[level]
            if not (path and _holds(path[-1], frame)):
                code = self.sweep.names(binding).operation(binding)
                parent = self._add("operation", code, binding.id, frame, parent)
            assert parent is not None
            for row in parent.chain():
                if row is holder:
                    break
                row.bindings.append(binding)
            self._row_of[frame, binding] = parent
            for var in binding.results:
                self.slots.define(frame, var, parent, _assigned_to(var, path))
            for inner in runs:
                self._add_page(parent, inner)
        for row in self.rows[first:]:
            own = {var for binding in row.bindings for var in binding.results}
            reads = [var for binding in row.bindings for var in binding.uses]
            row.reads = self.slots.of(frame, *(var for var in reads if var not in own))
            row.slots = self.slots.of(frame, *_results(row, uses, Counter(reads)))

    def _paths(self, block: Block) -> Iterator[tuple[Binding, list[SourceRow]]]:
        """Each binding, and the rows of the outline from its block down to it."""
        own = {b.id for b in block.bindings}

        def path(row: SourceRow) -> list[SourceRow]:
            found = []
            for level in row.ancestry():
                if level.kind in HOLDERS and level.bindings and level.bindings[-1].id not in own:
                    break
                found += [level] * (level.kind != "side")
            return found[::-1]

        constants: dict[Var, Binding] = {}  # They have no row, and go with their first reader.
        for binding in block.bindings:
            row = self.statements.by_id.get(binding.id)  # Nor have packing and unpacking.
            if not row and not binding.uses and len(binding.results) == 1:
                constants[binding.result] = binding
                continue
            first = [constants.pop(var) for var in binding.uses if var in constants]
            yield from ((each, path(row) if row else []) for each in (*first, binding))
        yield from ((binding, []) for binding in constants.values())

    def _add_page(self, row: Row, frame: Frame) -> None:
        page = Page(frame.title, frame.number)
        earlier = (f for f in frame.chain()[1:-1] if f.is_call and f.function == frame.function)
        outermost = next(earlier, None) if frame.is_call else None
        holder = self._places[outermost][0] if outermost else row
        assert holder is not None
        if holder is not row:
            row.link = holder, page
        holder.pages.append(page)
        self._places[frame] = holder, page

    def _follow(self, moves: list[Move]) -> None:
        unseen: list[tuple[Slot, Any]] = []
        for move, following in zip(moves, [*moves[1:], moves[-1]]):
            unseen += [(slot, slot.derivative) for slot in self.slots.set_by(move)]
            is_prelude = following.kind == {"call": "enter", "seed": "seed"}.get(move.kind)
            if move.binding in self.slots.shared or is_prelude:
                continue
            if move.kind == "rule" and move.binding and move.target:
                self.rules[move.frame, self.sweep.words.statement_of(move.binding)].append(move)
            row, page = self._place(move)
            number = len(self.steps)
            self.steps.append(WalkStep(move, row, page, unseen))
            unseen = []
            for outer in row.chain() if row else ():
                outer.first = number if outer.first is None else outer.first
            for on in filter(None, [page, *(outer.page for outer in (row.chain() if row else ()))]):
                on.moves = [*on.moves[:1], number] if on.moves else [number, number]
        for row in self.rows:
            row.pages.sort(key=lambda page: page.number)
            for number, page in enumerate(row.pages):
                page.number = number

    def _place(self, move: Move) -> tuple[Row | None, Page | None]:
        row = self._row_of.get((move.frame, move.binding))  # type: ignore[arg-type]
        if row and move.skipped and row.pages:
            row.pages.append(Page(skipped_title(move.skipped), move.skipped[0], left_out=True))
            return row, row.pages[-1]
        if row:
            return row, None
        holder, page = self._places[move.frame]
        return holder, page if holder else None


def _holds(level: SourceRow, frame: Frame) -> bool:
    """Whether its pages are frames. What it computes itself, such as a test, then has no row."""
    return level.kind in HOLDERS and bool(level.bindings and frame.inside(level.bindings[-1]))


def _assigned_to(var: Var, path: list[SourceRow]) -> str:
    """The user's name for a tuple, which the compiler knows only by its fields."""
    is_whole = path and isinstance(var.type, TupleType) and path[-1].results == (var,)
    return path[-1].name if is_whole and path[-1].name.isidentifier() else ""


def _results(row: Row, uses: Counter[Any], inside: Counter[Var]) -> list[Var]:
    """The values that leave a row."""
    leaving = [var for b in row.bindings for var in b.results if uses[var] > inside[var]]
    return leaving or list(row.bindings[-1].results)

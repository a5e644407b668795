"""The function and its arguments as they were at some of the steps, for an explorer to open on.

Training changes its weights in place, so they are copied before the step. An array that is the
same as in the last copy, such as the data, is shared with that one.
"""

from __future__ import annotations

import threading
from collections.abc import Collection
from typing import Any

import numpy as np

from compiler.tooling.calls import Copier

MOST_MOMENTS = 1024
MOST_BYTES = 32 * 2**20  # besides the first moment's
FEWEST = 4  # are kept, however large they are
OBJECT_BYTES = 500  # about what one Python object takes
# After the first steps, a call that is larger than this is copied less often, in proportion.
FIRST_STEPS, BYTES_PER_STEP = 16, 2**17

Call = tuple[Any, tuple[Any, ...], dict[str, Any]]  # a function, its arguments and its keywords


class Moment(Copier):
    def __init__(self, call: Call, before: Moment | None) -> None:
        super().__init__()
        self.arrays: list[Any] = []  # each lies in a `bytes`, which compares quickly
        self.states: dict[Any, Any] = {}  # of the generators that the step drew from
        self.is_late = False  # whether it was copied after its step
        self._earlier = iter(before.arrays if before else ())
        self.call = self(call)
        self.overhead = OBJECT_BYTES * len(self.copies)
        self.size = self.overhead + sum(x.nbytes for x in self.arrays)
        self._earlier, self.originals, self.copies = iter(()), [], {}

    def copy(self, x: Any) -> Any:
        if type(x) is not np.ndarray or x.dtype.hasobject:
            return super().copy(x)
        flat, old = x.ravel("A"), next(self._earlier, None)
        if old is None or _form(old) != _form(x) or not old.base.startswith(flat.view(np.uint8)):
            old = np.ndarray(x.shape, x.dtype, flat.tobytes(), order="F" if x.flags.fnc else "C")
        self.arrays.append(old)
        return old

    def __del__(self) -> None:
        """Functions and their globals hold each other, and would wait for the collector."""
        for namespace in self.namespaces:
            namespace.clear()


def _form(x: np.ndarray) -> tuple[Any, ...]:
    return x.shape, x.dtype, x.flags.fnc


class Moments:
    """When they no longer fit, every other one goes. The latest and the marked ones stay."""

    def __init__(self) -> None:
        self._kept: dict[int, Moment] = {}
        self._latest: dict[int, Moment] = {}  # one at most
        self._pace = self._stride = 1  # steps between those that are copied, and those that stay
        self._bytes, self._counted = 0, set[int]()
        self._lock = threading.Lock()  # A click may be heard on another thread.

    @property
    def steps(self) -> list[int]:
        with self._lock:
            return sorted(self._kept | self._latest)

    def take(self, step: int, call: Call) -> Moment | None:
        """Before a step."""
        return self._copy(call) if step < FIRST_STEPS or step % self._pace == 0 else None

    def _copy(self, call: Call) -> Moment:
        moment = Moment(call, next(iter(self._latest.values()), None))
        self._pace = 1 << (moment.size // BYTES_PER_STEP).bit_length()
        return moment

    def keep(
        self,
        step: int,
        moment: Moment | None,
        call: Call,
        states: dict[Any, Any],
        marked: Collection[int],
    ) -> None:
        """After it. A step with a mark is copied now, if it was not before."""
        if moment is not None or step in marked:
            is_late, moment = moment is None, moment or self._copy(call)
            moment.states, moment.is_late = states, is_late
            with self._lock:
                self._latest = {step: moment}
                if step % self._stride == 0 or step in marked:
                    self._kept[step] = moment
                    self._count(moment)
            self.shrink(MOST_BYTES, marked)

    def _count(self, moment: Moment) -> None:
        new = {id(x): x.nbytes for x in moment.arrays if id(x) not in self._counted}
        if self._counted:
            self._bytes += moment.overhead + sum(new.values())
        self._counted.update(new, [id(moment)])

    def shrink(self, most: int, marked: Collection[int]) -> None:
        while len(self._kept) > (FEWEST + len(marked) if self._bytes > most else MOST_MOMENTS):
            with self._lock:
                self._stride *= 2
                stay = (step for step in self._kept if step % self._stride == 0 or step in marked)
                self._kept = {step: self._kept[step] for step in stay}
                self._bytes, self._counted = 0, set()
                for moment in self._kept.values():
                    self._count(moment)

    def at(self, step: int) -> Moment | None:
        with self._lock:
            return self._kept.get(step) or self._latest.get(step)

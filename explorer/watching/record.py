"""The numbers of a run, in memory that does not grow with it.

    0 1 2 3 4 5 6 7 8 9        when a table is full, every other row goes
    0   2   4   6   8   10     and from then on only every other step is added

The latest step and those with a mark are kept as well.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from compiler.tooling.training import ABSENT, PLACES, Measured, Plan, Series

MOST_STEPS, MOST_NUMBERS = 2**14, 2**20  # of the table of sizes
MOST_SAMPLED = 64  # steps whose distributions are kept
QUANTILES = (np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * len(PLACES)).astype(int)


class Table:
    """A row of numbers for each kept step. Columns may be added at any time."""

    def __init__(self, most: int, blank: float) -> None:
        self.most, self.blank, self.stride, self.count = most, blank, 1, 0
        self._steps, self._rows = np.zeros(16, int), np.empty((16, 0))
        self._last_stays = True

    @property
    def steps(self) -> np.ndarray:
        return self._steps[: self.count]

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self.count]

    def widen(self, width: int) -> None:
        more = (0, width - self._rows.shape[1])
        self._rows = np.pad(self._rows, ((0, 0), more), constant_values=self.blank)
        self.most = min(self.most, max(MOST_NUMBERS // max(width, 1), 64))

    def add(self, step: int, marked: Collection[int] = ()) -> np.ndarray:
        """The row for a new step, to be filled in."""
        self.count -= not self._last_stays
        if self.count >= self.most:
            self.stride *= 2
            stays = (self.steps % self.stride == 0) | np.isin(self.steps, list(marked))
            steps, rows, self.count = self.steps[stays], self.rows[stays], int(stays.sum())
            self.steps[:], self.rows[:] = steps, rows
        elif self.count == len(self._steps):
            self._steps = np.pad(self._steps, (0, self.count))
            self._rows = np.pad(self._rows, ((0, self.count), (0, 0)))
        self._last_stays = step % self.stride == 0 or step in marked
        self._steps[self.count], row = step, self._rows[self.count]
        row.fill(self.blank)
        self.count += 1
        return row


class Record:
    """A new batch size, or a flag, makes a new plan. Its series go on under the same keys."""

    def __init__(self) -> None:
        self.series: dict[str, Series] = {}
        self.sizes = Table(MOST_STEPS, ABSENT)  # the loss, and then two columns for each series
        self.quantiles = Table(MOST_SAMPLED, math.nan)  # ten columns for each that is shown
        self.position: dict[str, int] = {}
        self.shown: dict[str, int] = {}
        self.sizes.widen(1)

    def columns(self, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Where the plan's sizes and quantiles go."""
        self.series.update((x.key, x) for x in plan.series)
        own = [self.position.setdefault(x.key, len(self.position)) for x in plan.series]
        shown = [self.shown.setdefault(plan.series[k].key, len(self.shown)) for k in plan.shown]
        width = 2 * len(QUANTILES)
        self.sizes.widen(1 + 2 * len(self.position))
        self.quantiles.widen(width * len(self.shown))
        return 1 + _runs(own, 2), _runs(shown, width)

    def add(
        self,
        step: int,
        loss: float,
        found: Measured,
        columns: tuple[np.ndarray, np.ndarray],
        marked: Collection[int],
    ) -> None:
        row = self.sizes.add(step, marked)
        row[0], row[columns[0]] = loss, found.sizes
        if step % self.quantiles.stride == 0 and (math.isfinite(loss) or step in marked):
            self.quantiles.add(step)[columns[1]] = np.sort(found.samples)[:, QUANTILES].ravel()


def _runs(positions: Sequence[int], width: int) -> np.ndarray:
    return (width * np.array(positions, int)[:, None] + np.arange(width)).ravel()


class Sizes(Mapping[str, np.ndarray]):
    """By name, the root mean square at each kept step. It is NaN where there was no such value.

    A name for several arrays, such as `params`, or `h` in each layer, has that of all together.
    """

    def __init__(self, record: Record, of_adjoints: bool) -> None:
        self._record, self._side = record, int(of_adjoints)

    @functools.cached_property
    def _members(self) -> dict[str, list[Series]]:
        members: dict[str, list[Series]] = {key: [x] for key, x in self._record.series.items()}
        for series in self._record.series.values():
            for name in set(series.names) - self._record.series.keys():
                members.setdefault(name, []).append(series)
        return members

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._members:
            raise KeyError(f"`{name}` is not watched. These are: {', '.join(self._record.series)}")
        members, record = self._members[name], self._record
        sizes = record.sizes.rows[:, [1 + 2 * record.position[x.key] + self._side for x in members]]
        counts = (sizes != ABSENT) * np.array([x.entries for x in members])
        with np.errstate(all="ignore"):
            return np.hypot.reduce(sizes * np.sqrt(counts / counts.sum(1, keepdims=True)), axis=1)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"<Sizes of {', '.join(self._record.series)}>"

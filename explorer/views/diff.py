"""Two listings, line against line, for static/diff.js.

a = x * x        a = x * x          [left, right, True]
b = a + 1        b = a + 2          [left, right, False]
                 c = -b             [None, right, False]
"""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

Line = dict[str, Any]  # "text", and maybe "subjects"
THOROUGH = 1200  # lines. In a longer listing the commonest are no anchors, which is much quicker.


def aligned(
    left: Sequence[Hashable], right: Sequence[Hashable]
) -> Iterator[tuple[range, range, bool]]:
    """Stretches of both sequences, and whether they are the same."""
    matcher = difflib.SequenceMatcher(None, left, right, max(len(left), len(right)) > THOROUGH)
    for kind, *ends in matcher.get_opcodes():
        yield range(*ends[:2]), range(*ends[2:]), kind == "equal"


def diff(
    left: Sequence[Line], right: Sequence[Line], language: str, key: Callable[[str], str] = str
) -> dict[str, Any]:
    """Lines with the same `key` count as the same."""
    keys = ([key(line["text"]) for line in side] for side in (left, right))
    rows = [
        [old, new, is_same]
        for olds, news, is_same in aligned(*keys)
        for old, new in itertools.zip_longest((left[i] for i in olds), (right[i] for i in news))
    ]
    removed, added = (sum(not row[2] and bool(row[side]) for row in rows) for side in (0, 1))
    return {"rows": rows, "removed": removed, "added": added, "language": language}

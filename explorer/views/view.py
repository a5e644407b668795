"""What a view is to the kernel: named questions about a session, answered in plain data.

    app.request("passes.listing", {stage: 2})      in the browser
    listing(session, stage=2)                      here

The widget answers a question when it is asked. An exported page holds the answers beforehand.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.session import Session

Question = tuple[str, dict[str, Any]]  # a request's name, and its parameters
# In `View.exported`: what follows is answered only while the page's time lasts.
OPTIONAL: Question = ("optional", {})
Options = Mapping[str, Any]  # how the explorer opens: "stage" and "mode"
READY = frozenset({str, int, bool, type(None)})  # JSON holds these as they are


@dataclass(frozen=True)
class View:
    name: str
    title: str
    requests: Sequence[Callable[..., Any]]
    # What the first paint needs. It travels with the widget, since the kernel may then be busy.
    opening: Callable[[Session, Options], Iterable[Question]] = lambda session, options: ()
    # What a page with no kernel needs.
    exported: Callable[[Session], Iterable[Question]] = lambda session: ()
    # An SVG file, for a notebook that is read with no kernel.
    picture: Callable[[Session, Options], str] | None = None


def plain(thing: Any) -> Any:
    """`thing` as JSON can hold it. NaN and the infinities become the text that Python prints."""
    if isinstance(thing, (str, int)) or thing is None:
        return thing
    if isinstance(thing, (list, tuple)):
        return [item if type(item) in READY else plain(item) for item in thing]
    if isinstance(thing, dict):
        return {str(key): x if type(x) in READY else plain(x) for key, x in thing.items()}
    if isinstance(thing, float):
        return float(thing) if math.isfinite(thing) else str(float(thing))
    if isinstance(thing, (np.ndarray, np.generic)):
        return plain(thing.tolist())
    if isinstance(thing, Mapping):
        return plain(dict(thing))
    return plain(list(thing))


def key_of(name: str, params: Mapping[str, Any]) -> str:
    """Where an answer is filed. `keyOf` in static/host.js gives the same text."""
    return name + json.dumps(
        plain(params), sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )

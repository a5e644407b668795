"""Writes the table of supported functions in numpy.md, from the registry.

python docs/numpy_table.py
"""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial.distance
import scipy.special
import scipy.stats

from compiler import nn
from compiler.frontend.arrays.operations import TYPE_ONLY
from compiler.frontend.arrays.writes import METHODS_ONLY, WRITERS
from compiler.ir.value import ATTRIBUTES, FUNCTIONS, METHODS
from compiler.library import register_optional

PAGE = Path(__file__).with_name("numpy.md")
TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)

# The topic of NumPy's own functions, by the file that registers them.
TOPICS = {
    "Creation": ("creation",),
    "Shapes": ("shapes", "casts"),
    "Joining, splitting and padding": ("joining", "arguments", "editing", "padding"),
    "Diagonals and triangles": ("diagonals",),
    "Indexing": ("indexing", "mapping", "subscripts"),
    "Elementwise": ("operators", "ufuncs"),
    "Logic": ("logic",),
    "Reductions and scans": ("reductions", "ufunc_methods"),
    "Statistics": ("statistics", "skipping_nans", "quantiles"),
    "Sorting, counting and sets": ("sorting", "counting"),
    "Products": ("products", "einsum"),
    "Calculus, polynomials and signals": ("mathematics", "polynomials", "windows"),
}
NAMESPACES = {
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "np.polynomial.polynomial": np.polynomial.polynomial,
    "np.polynomial.chebyshev": np.polynomial.chebyshev,
    "math": math,
    "scipy.integrate": scipy.integrate,
    "scipy.linalg": scipy.linalg,
    "scipy.ndimage": scipy.ndimage,
    "scipy.signal": scipy.signal,
    "scipy.spatial.distance": scipy.spatial.distance,
    "scipy.stats": scipy.stats,
    "scipy.special": scipy.special,
    "compiler.nn": nn,
}


def registered(namespace: Any) -> dict[str, Any]:
    """The public names of a module that are in the registry, with what stages them."""
    found = {}
    for name in getattr(namespace, "__all__", None) or dir(namespace):
        thing = getattr(namespace, name)
        key = thing if callable(thing) else getattr(type(thing), "__getitem__", None)
        if hasattr(thing, "rvs"):  # a family of distributions
            key = getattr(thing, "logpdf", None) or getattr(thing, "logpmf", None)
        if not name.startswith("_") and key in FUNCTIONS:
            found[name] = FUNCTIONS[key]
    return found


def entries() -> dict[str, list[str]]:
    """The names in each row of the table."""
    register_optional()
    by_file = defaultdict(list)
    for name, staged in registered(np).items():
        by_file[getattr(staged, "func", staged).__module__.rpartition(".")[2]].append(name)
    rows = {
        f"`np`: {topic.lower()}": [name for file in files for name in by_file.pop(file)]
        for topic, files in TOPICS.items()
    }
    assert not by_file, f"these files need a topic: {list(by_file)}"
    rows["`np`: questions about types"] = list(TYPE_ONLY)
    rows["`np`: writing in place"] = [
        n for n in WRITERS if hasattr(np, n) and n not in METHODS_ONLY
    ]
    rows |= {f"`{name}`": list(registered(module)) for name, module in NAMESPACES.items()}
    rows["Methods of arrays"] = [*METHODS, *{"fill", "partition", "put", "sort"} & set(WRITERS)]
    rows["Attributes of arrays"] = [*ATTRIBUTES, "dtype", "flat", "ndim", "shape", "size"]
    keys = [key for key in FUNCTIONS if isinstance(key, tuple)]
    rows["Methods of binary ufuncs"] = list({method for _, method in keys})
    return rows


def table() -> str:
    lines = [
        f"| {where} | {' '.join(f'`{name}`' for name in sorted(names))} |\n"
        for where, names in entries().items()
    ]
    return "| Where | Names |\n|---|---|\n" + "".join(lines)


def current_page() -> str:
    return TABLE.sub(table(), PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")

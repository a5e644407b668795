"""The lessons' charts and progress bar, as thin calls of matplotlib and tqdm.

    plot({"sin": np.sin(x), "cos": np.cos(x)}, x=x, xlabel="x")

A picture brings its own white paper, since an image cannot follow the notebook's theme.
"""

from __future__ import annotations

import io
import itertools
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from tqdm import tqdm

from compiler.tooling.builds import inspection
from compiler.tooling.builds import roofline as roofs

from ..export import image

T = TypeVar("T")

# Okabe and Ito's colours. The dashes tell the lines apart without them.
STROKES = [("#0072b2", "-"), ("#d55e00", "--"), ("#009e73", ":"), ("#cc79a7", "-.")]
SIGNED = LinearSegmentedColormap.from_list("signed", ["#0072b2", "white", "#d55e00"])
AS_TEXT: dict[str, Any] = {"parse_math": False}  # a `$` in a label is no formula


class Chart(Figure):
    """A figure that shows itself in any notebook, with or without `%matplotlib`."""

    def _repr_html_(self) -> str:
        svg = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
            self.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return image(svg.getvalue(), str(self.get_label()))

    def __repr__(self) -> str:
        return f"<Picture of {self.get_label()}>"


class _PlainNumbers(LogFormatter):
    """0.2 and 4, where matplotlib would write 2 × 10⁻¹ and 4 × 10⁰."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def plot(lines: Any, x: Any = None, *, xlabel: str = "", ylabel: str = "", log: str = "") -> Chart:
    """A chart of one sequence of numbers, or of a dict of them by name.

    `x` is shared by all the lines, and counts from 0 by default. `log` is "x", "y" or "xy".
    """
    named = lines if isinstance(lines, Mapping) else {"": lines}
    chart = Chart((6.4, 3.2), layout="constrained")
    axes = chart.subplots()
    for name in set(log) & {"x", "y"}:
        getattr(axes, f"set_{name}scale")("log", nonpositive="mask")
        axis = getattr(axes, f"{name}axis")
        axis.set(major_formatter=_PlainNumbers(), minor_formatter=_PlainNumbers())
    for y, (colour, dashes) in zip(named.values(), itertools.cycle(STROKES)):
        y = np.asarray(y, float)
        y = np.where(abs(y) < 1e250, y, np.nan)  # a loss that explodes would overflow the ticks
        axes.plot(np.arange(len(y)) if x is None else x, y, dashes, color=colour, linewidth=2)
    axes.set_xlabel(xlabel, **AS_TEXT)
    axes.set_ylabel(ylabel, **AS_TEXT)
    axes.grid(color="#e4e6ea")
    for text in axes.legend(axes.lines, map(str, named)).get_texts() if any(named) else ():
        text.set(**AS_TEXT)
    subject = ylabel or " and ".join(map(str, named)) or "values"
    chart.set_label(f"{subject} against {xlabel}" if xlabel else subject)
    return chart


def roofline(builds: Mapping[str, Any], /, *args: Any) -> Chart:
    """Times each module that `build` made on those arguments, and draws it under the roof.

    Left of the roof's corner a program waits for memory, and right of it for arithmetic.
    """
    costs = {name: inspection.costs(native, *args).values() for name, native in builds.items()}
    points = {name: roofs.place(inspection.together(each)) for name, each in costs.items()}
    if not points or not all(0 < p.intensity < math.inf and p.rate for p in points.values()):
        raise ValueError("`roofline` takes programs that do arithmetic on arrays of floats")
    peak = max(point.peak for point in points.values()) / 1e9
    bandwidth = max(point.bandwidth for point in points.values()) / 1e9
    ridge, intensities = peak / bandwidth, [point.intensity for point in points.values()]
    x = np.array([min(ridge / 16, min(intensities) / 2), ridge, 4 * max(ridge, *intensities)])
    roof = np.minimum(x * bandwidth, peak)
    chart = plot(roof, x, xlabel="operations for each byte", ylabel="GFLOP/s", log="xy")
    (axes,) = chart.axes
    axes.lines[0].set(color="black", label=f"roof: {bandwidth:.3g} GB/s, {peak:.3g} GFLOP/s")
    looks = zip(itertools.cycle("osD^v"), itertools.cycle(STROKES))
    for (name, point), (marker, (colour, _)) in zip(points.items(), looks):
        label = f"{name}: {point.rate / 1e9:.3g} GFLOP/s, {point.fraction:.1%} of the roof"
        axes.plot(point.intensity, point.rate / 1e9, marker, color=colour, label=label)
    for text in chart.legend(loc="outside lower center", frameon=False).get_texts():
        text.set(**AS_TEXT)
    chart.set_figheight(3.4 + 0.22 * len(points))
    chart.set_label(f"the roofline, with {' and '.join(map(str, points))}")
    return chart


def gallery(images: Any, titles: Iterable[Any] = ()) -> Chart:
    """Small images side by side. Each is a matrix, or a square one flattened, as the digits are.

    An image with negative pixels is drawn in orange (above 0) and blue (below 0).
    """
    matrices, names = list(map(_matrix, images)), iter(titles)
    columns, rows = max(min(len(matrices), 8), 1), max(math.ceil(len(matrices) / 8), 1)
    chart = Chart((0.95 * columns, 1.2 * rows), layout="constrained", label="small images")
    for k, pixels in enumerate(matrices):
        axes, top = chart.add_subplot(rows, columns, k + 1, xticks=[], yticks=[]), abs(pixels).max()
        colours, bottom = (SIGNED, -top) if pixels.min() < 0 else ("gray_r", 0)
        axes.imshow(pixels, colours, vmin=bottom, vmax=top or 1, interpolation="none")
        axes.set_xlabel(str(next(names, "")), **AS_TEXT)
    return chart


def _matrix(given: Any) -> np.ndarray:
    pixels = np.asarray(given, float)
    side = math.isqrt(pixels.size)
    if pixels.ndim == 1 and side * side == pixels.size:
        pixels = pixels.reshape(side, side)
    if pixels.ndim != 2 or not pixels.size:
        raise ValueError(f"`gallery` takes a sequence of images, not of shape {pixels.shape}")
    return np.nan_to_num(pixels)


def progress(items: Iterable[T], label: str = "") -> Iterable[T]:
    """Gives the items one by one, and shows how many are done: `for i in progress(range(9))`."""
    # As text, which a saved notebook can still show without its kernel.
    return tqdm(items, label, file=sys.stdout, ncols=80)

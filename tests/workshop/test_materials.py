"""The digits, the charts, the listings and the progress bar."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import compiler as C
from explorer.workshop import gallery, listing, load_digits, plot, progress


def texts(chart):
    svg = base64.b64decode(re.search('base64,([^"]*)', chart._repr_html_())[1])
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_digits():
    images, labels = load_digits()
    assert images.shape == (1797, 64) and (images.min(), images.max()) == (0, 1)
    assert labels[:10].tolist() == list(range(10)) and np.bincount(labels).min() > 170


def test_a_chart_has_what_was_asked_for():
    (axes,) = plot({"a": [1, 10], "b": [2, 3]}, [5, 6], log="y").axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "log")
    assert axes.lines[1].get_xydata().tolist() == [[5, 2], [6, 3]]


@pytest.mark.filterwarnings("ignore:Data has no positive values")
@pytest.mark.parametrize("values", [[], [0], [5, 5], [np.nan], [np.inf, -1], [1, 1e249, 1e308]])
@pytest.mark.parametrize("log", ["", "xy"])
def test_awkward_numbers_still_make_a_chart(values, log):
    assert "loss" in texts(plot(values, ylabel="loss", log=log))


def test_labels_stay_text():
    assert "_<b>&$x$" in texts(plot({"_<b>&$x$": [1, 2]}))
    assert texts(gallery(load_digits()[0][:2], ["<i>", 1])) == ["<i>", "1"]


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match=r"\(3,\)"):
        plot([1, 2], x=[1, 2, 3])
    with pytest.raises(ValueError, match=r"\(5,\)"):
        gallery([np.ones(5)])


def test_a_listing_holds_only_what_was_asked_for():
    @C.function
    def helper(x):
        return np.sin(x)

    def main(x):
        return helper(x)

    module = C.passes.Gradient()(C.capture(main, 1.0))
    assert re.findall(r"def (\w+)", listing(module)) == ["main_adjoint"]
    assert re.findall(r"def (\w+)", listing(module, "main", "helper")) == ["main", "helper"]
    with pytest.raises(C.CompilerError, match="helper_backward"):
        listing(module, "absent")


def test_progress_ends_on_what_was_done(capsys):
    assert list(progress("abc", "letter")) == ["a", "b", "c"]
    assert re.match("letter: 100%.* 3/3 ", capsys.readouterr().out.split("\r")[-1])

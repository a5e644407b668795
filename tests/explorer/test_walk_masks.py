"""A mask is a step of the walk, with its reason and its numbers."""

import numpy as np
import pytest
from walking import Walk

from explorer.model.session import open_session
from explorer.views import check


def root(x):
    y = np.where(x > 0, np.sqrt(x), 0.0)
    return np.sum(y)


X = np.array([4.0, -1.0])


def test_a_discarded_entry_is_masked_right_after_the_rule_that_made_a_nan():
    walk = Walk(root, X)
    (mask,) = walk.of_kind("mask")
    rule = walk.moves[walk.moves.index(mask) - 1]
    assert rule["numbers"] == "0.5 * 0 / nan = nan" and not rule["sets"]
    assert mask["formula"] == "x_adjoint = where(x > 0, contribution, 0)"
    assert (mask["entry"], mask["numbers"]) == ("at [1]:", "where(False, nan, 0) = 0")
    assert "does not use these entries" in mask["mask"] and "changes 1 of 2" in mask["text"]
    assert walk.history("x") == [[0.25, 0]]


def test_a_mask_that_changes_nothing_says_so():
    (mask,) = Walk(root, np.array([4.0, 1.0])).of_kind("mask")
    assert not mask["mask"] and mask["text"].endswith("On this run it changes nothing.")


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_an_overflow_is_masked_for_its_own_reason(mode):
    walk = Walk(lambda z: np.sum(1 / (1 + np.exp(-z))), np.float32([-95, 1]), mode=mode)
    (mask,) = walk.of_kind("mask")
    assert mask["title"] == "Mask what is infinite" and mask["tiles"]["infinite"] == [1, 0]
    assert mask["formula"].endswith("where(infinite, 0, contribution)")


def test_a_product_is_worked_out_on_its_masked_factor():
    def f(w, x):
        y = x @ w
        return np.sum(y[1:] ** 2)

    walk = Walk(
        None, session=open_session(f, (np.ones((2, 2)), np.array([[np.nan, 1], [2, 3]])), 0)
    )
    mask, product = walk.moves[-3:-1]
    assert mask["tiles"]["x_masked"] == product["tiles"]["x_masked"] == [0, 0, 2, 3]
    assert product["formula"] == "w_adjoint = x_masked.T @ y_adjoint"
    assert product["numbers"] == "0 * 0 + 3 * 10 = 30"
    assert walk.history("w") == [[20, 20, 30, 30]]


def test_the_formula_of_a_statement_keeps_the_mask_that_a_missing_reading_needs():
    def f(rate, seen):
        error = rate * 2 - seen
        return np.nanmean(error**2)

    walk = Walk(f, 1.0, np.array([1.0, np.nan]))
    scope = {**vars(np), "error": np.array([1.0, np.nan])}
    exec("\n".join(formula["text"] for formula in walk.top()[-1]["formulas"]), scope)
    assert list(scope["error_adjoint"]) == walk.history("error")[-1] == [2, 0]


def test_kinks_that_share_a_side_show_the_rules_that_were_used():
    walk = Walk(lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))), 0.0)
    *_, of_abs, of_maximum = (move["numbers"] for move in walk.of_kind("rule"))
    assert "0 >= 0" in of_abs and of_maximum == "where(0 >= 0, 1, 0) = 1"
    assert walk.history("z") == [-0.5, 0.5]


def test_without_masks_the_walk_and_the_check_both_show_the_leak():
    session = open_session(root, (X,), masked=False)
    walk = Walk(None, session=session)
    assert not walk.of_kind("mask") and not walk.data["trouble"]["harmless"]
    assert check.report(session)["verdict"] == "fail"
    assert check.report(open_session(root, (X,)))["verdict"] == "pass"

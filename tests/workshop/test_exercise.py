"""The exercise API, as an instructor uses it."""

import numpy as np
import pytest

from explorer.workshop import Exercise, summary


def product_rule(g, a, b):
    return g @ b.T, a.T @ g


def square_inputs(rng):
    return rng.normal(size=(3, 2, 2)).round(1)


PRODUCT = Exercise(
    "A product",
    product_rule,
    inputs=square_inputs,
    mistakes=[
        (lambda g, a, b: (g @ b, a @ g), "no transpose"),
        (lambda g, a, b: (b.T, a.T), "no g"),
    ],
    hints=["Follow the `shapes`."],
)


def test_any_spelling_of_a_right_answer_passes():
    def spelt_otherwise(u, v, w):
        return [np.einsum("ij,kj->ik", u, w), (u.T @ v).T]

    assert PRODUCT.check(spelt_otherwise)


@pytest.mark.parametrize(
    "answer, hint",
    [
        (lambda g, a, b: (g.dot(b), a.dot(g)), "no transpose"),
        (lambda g, a, b: (g @ b.T, a @ g), "no transpose"),
        (lambda g, a, b: (b.T, a @ g), "no g"),
    ],
    ids=["other spelling", "in one part only", "two mistakes"],
)
def test_a_mistake_is_known_by_its_behaviour(answer, hint):
    assert PRODUCT.check(answer).hint == hint


def test_an_unknown_mistake_gets_a_counterexample_and_no_false_hint():
    verdict = PRODUCT.check(lambda g, a, b: (g @ b.T, a + g))
    assert not verdict and verdict.hint == ""
    assert "yours, result 2" in repr(verdict) and "wanted, result 2" in repr(verdict)
    assert "✗" in verdict._repr_html_().partition("<table")[2]


@pytest.mark.parametrize(
    "answer, words",
    [
        (lambda g: g, "summed back"),
        (lambda g: -g.sum(0), "sign"),
        (lambda g: g.mean(0), "0.25 times"),
        (lambda g: g.sum(0).T, "transpose"),
        (lambda g: g.sum(0, keepdims=True), "axis of length 1"),
        (lambda g: None, "`return`"),
    ],
)
def test_common_patterns_need_no_listed_mistake(answer, words):
    exercise = Exercise("Sum", lambda g: g.sum(0), inputs=lambda rng: [rng.normal(size=(4, 2, 3))])
    assert words in exercise.check(answer).hint


def not_yet(g, a, b):
    raise NotImplementedError


@pytest.mark.parametrize(
    "answer", [..., lambda g, a, b: ..., lambda g, a, b: (g, ...), lambda g, a, b: g * ..., not_yet]
)
def test_a_blank_leaves_the_exercise_open(answer):
    assert PRODUCT.check(answer).status == "open"


def test_an_ellipsis_in_an_index_is_no_blank():
    assert PRODUCT.check(lambda g, a, b: (g[...], a[..., 0])).status == "wrong"


def test_an_error_in_an_answer_is_reported_and_not_raised():
    verdict = PRODUCT.check(lambda g, a, b: 1 / 0)
    assert verdict.status == "wrong" and "ZeroDivisionError" in repr(verdict)


def test_an_answer_that_is_right_on_some_inputs_fails():
    exercise = Exercise("abs", abs, inputs=lambda rng: [rng.normal()])
    verdict = exercise.check(lambda x: x)
    assert not verdict and "<img" in verdict._repr_html_()
    assert all(t.failed == (t.inputs["x"] < 0) for t in verdict.trials)


def test_an_answer_cannot_change_the_inputs():
    def in_place(x):
        x *= 2
        return x

    exercise = Exercise("Twice", lambda x: 2 * x, inputs=lambda rng: [rng.normal(size=3)])
    assert exercise.check(in_place) and not exercise.check(lambda x: x)


def test_printing_is_shown_once_with_the_counterexample(capsys):
    verdict = PRODUCT.check(lambda g, a, b: print("shape", g.shape))
    assert repr(verdict).count("shape (2, 2)") == 1 and not capsys.readouterr().out


def test_a_wrong_prediction_is_not_given_away():
    exercise = Exercise("Guess", 1729, mistakes=[(7, "too small")])
    assert exercise.check(1729.0) and exercise.check(7).hint == "too small"
    assert "1729" not in exercise.check(8)._repr_html_().partition("<details")[0]


def test_a_prediction_in_words_ignores_case():
    assert Exercise("Mode", "reverse").check(" Reverse")


def test_text_stays_text():
    tag = "<script>alert(1)</script>"
    exercise = Exercise(tag, str.upper, inputs=lambda rng: [tag], hints=[tag], explanation=tag)
    for shown in (exercise.check(str.lower), exercise.check(lambda x: int(x)), summary()):
        assert "<script" not in shown._repr_html_().lower()


def test_the_summary_keeps_the_latest_verdict():
    exercise = Exercise("Six times seven", 42)
    for answer, line in [(..., "○ Open"), (41, "✗ Not yet"), (42, "✓ Right")]:
        exercise.check(answer)
        assert f"{line}: Six times seven" in repr(summary())
        assert repr(summary()).count("Six times seven") == 1


def test_an_instructors_own_mistakes_are_raised():
    with pytest.raises(TypeError, match="inputs"):
        Exercise("No inputs", product_rule)
    with pytest.raises(TypeError, match="pairs"):
        Exercise("No hint", 1, mistakes=[2])
    with pytest.raises(ValueError, match="solution"):
        Exercise("Broken", product_rule, inputs=lambda rng: [1]).check(product_rule)


@pytest.mark.parametrize(
    "answer",
    [
        lambda g, a, b: g[0.5],
        lambda g, a, b: g[..., ...],
        lambda g, a, b: np.einsum("i->i", g),
    ],
    ids=["a float index", "two ellipses", "einsum"],
)
def test_an_error_that_only_mentions_an_ellipsis_is_shown(answer):
    verdict = PRODUCT.check(answer)
    assert verdict.status == "wrong" and "Error: " in repr(verdict)


def test_the_summary_counts_what_has_not_been_run():
    Exercise("Never checked", 1)
    assert "○ Not run: Never checked" in repr(summary())


def test_swapped_results_and_an_if_on_an_array_are_recognised():
    assert "swapped" in PRODUCT.check(lambda g, a, b: (a.T @ g, g @ b.T)).hint
    assert "np.where" in PRODUCT.check(lambda g, a, b: g if a > 0 else b).hint


@pytest.mark.parametrize("draw", [lambda rng: 1.0, lambda rng: np.ones(3), lambda rng: {"x": 1}])
def test_inputs_that_are_no_tuple_of_arguments_are_named(draw):
    with pytest.raises(ValueError, match="must return a tuple"):
        Exercise("Twice", lambda x: 2 * x, inputs=draw).check(lambda x: x)


@pytest.mark.parametrize("mistake", [lambda g: g, 3.0])
def test_a_mistake_that_could_never_match_is_refused(mistake):
    with pytest.raises(TypeError, match=r"mistake 1 .* \(g, a, b\)"):
        Exercise("A product", product_rule, inputs=square_inputs, mistakes=[(mistake, "no")])

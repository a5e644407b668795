"""Every exercise of the lessons: its solution passes, and each usual mistake earns its hint."""

import importlib
import pkgutil

import numpy as np
import pytest

import compiler as C
from compiler.steps import parallel, reorder, split, tensorize, unroll, vectorize
from explorer.workshop import Exercise, lessons

EXERCISES = {
    f"{module.name}.{name}": found
    for module in pkgutil.iter_modules(lessons.__path__)
    for name, found in vars(importlib.import_module(f"{lessons.__name__}.{module.name}")).items()
    if isinstance(found, Exercise)
}
JAM = unroll("i_inner", jam=True)
each_exercise = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)


@each_exercise
def test_the_solution_passes(exercise):
    assert exercise.check(exercise.solution).status == "right"


@each_exercise
def test_each_usual_mistake_fails_with_its_hint(exercise):
    assert exercise.mistakes
    for mistake, hint in exercise.mistakes:
        verdict = exercise.check(mistake)
        assert (verdict.status, verdict.hint) == ("wrong", hint)
        assert hint in repr(verdict) and "Not yet" in verdict._repr_html_()


@each_exercise
def test_an_open_exercise_offers_hints_and_the_solution(exercise):
    card = exercise.check(...)._repr_html_()
    assert "Open" in card and ">Hint 1</summary>" in card and ">Solution</summary>" in card


@each_exercise
@pytest.mark.parametrize(
    "answer", [None, "nonsense", lambda *_: None], ids=["None", "text", "idle"]
)
def test_nonsense_is_wrong_and_raises_nothing(exercise, answer):
    verdict = exercise.check(answer)
    assert verdict.status == "wrong" and "Not yet" in verdict._repr_html_()


@pytest.mark.parametrize(
    "name, answer, words",
    [
        ("trouble.root", lambda x: np.sqrt(np.maximum(x, 1e-12)), "tiny number"),
        ("trouble.root", lambda x: np.sqrt(np.maximum(x, 0) + 1e-8), "tiny number"),
        ("trouble.root", lambda x: np.sqrt(x) if x > 0 else 0.0, "entry by entry"),
        ("trouble.vanishing", 1e-3, "smaller still"),
        ("tensors.matmul", lambda g, a, b: (a.T @ g, g @ b.T), "swapped"),
        ("products.rows", [tensorize("k")], "the loops are yours"),
        ("products.vectors", [reorder("k", "j"), vectorize("i")], "not neighbours in `c`"),
        ("products.tile", [split("i", 8), JAM, vectorize("j", 4)], "cannot hold so many"),
        ("products.cores", [split("i", 4), parallel("i")], "The loops are i_outer, i_inner"),
    ],
)
def test_what_learners_write_is_diagnosed(name, answer, words):
    assert words in EXERCISES[name].check(answer).hint


@pytest.mark.parametrize(
    "name, steps",
    [
        ("rows", [reorder("k", "i", "j")]),
        ("vectors", [reorder("k", "j"), split("j", 8), vectorize("j_inner")]),
        ("tile", [split("i", 6), JAM, vectorize("j", 2)]),
        ("tile", [split("i", 8), JAM, vectorize("j")]),
    ],
)
def test_another_good_schedule_is_right_too(name, steps):
    assert EXERCISES[f"products.{name}"].check(steps)


def test_a_root_that_is_never_taken_is_safe_without_masks():
    assert EXERCISES["trouble.root"].check(lambda x: np.sqrt(x, where=x > 0, out=np.zeros_like(x)))


@pytest.mark.parametrize("answer", [1e-6, 3e-7, -7])
def test_a_size_is_as_good_as_its_power_of_ten(answer):
    assert EXERCISES["trouble.vanishing"].check(answer)


@pytest.mark.parametrize("step, words", [(1, "runs past the end"), (-1, "leaves its array")])
def test_a_stray_index_gets_the_lessons_advice_and_not_the_compilers(step, words):
    @C.kernel
    def slide(x, w):
        return C.compute(x.shape, lambda i: C.reduce_sum(len(w), lambda k: x[i + step * k] * w[k]))

    said = repr(EXERCISES["kernels.window"].check(slide))
    assert words in said and "x[i + step * k]" in said and "if_then_else" not in said

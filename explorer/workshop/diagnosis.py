"""Why an answer is wrong: it behaves like a known mistake, or its error has a pattern.

A known mistake is itself a wrong answer, so it is recognised however the learner spelt it:
`g.dot(b)`, `g @ b` and an `einsum` all miss the same transpose, and all give the same numbers.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.tooling.checks import find_mistake, swapped

from .trials import Outcome, Trial, close, differences, is_same, numbers

ERROR_HINTS = {
    "truth value of an array": "An `if` takes one side for the whole array. To choose entry by "
    "entry, use `np.where(condition, a, b)`.",
    "is out of bounds for axis": "An index leaves its array. Work out the smallest and the largest "
    "index that you read, on the example below.",
}


def resemblance(trials: Sequence[Trial], outcomes: Sequence[Outcome], tolerance: float) -> int:
    """How much the answer fails as a mistake with these outcomes does. 0 is not at all.

    It is enough that they share the answer's first wrong part, since the rest may hold another
    mistake. But one trial on which they differ in that part rules the mistake out.
    """
    suspect = {trial.difference.place for trial in trials if trial.difference}
    score = 0
    for trial, theirs in zip(trials, outcomes):
        ours = trial.difference
        if trial.outcome.error or theirs.error:
            score += _fail_alike(trial.outcome, theirs)
            continue
        found = {one.place: one.got for one in differences(trial.wanted, theirs.value, tolerance)}
        if ours and ours.place in found and is_same(found[ours.place], ours.got, tolerance):
            score += 1 + is_same(theirs.value, trial.outcome.value, tolerance)
        elif ours or suspect & found.keys():
            return 0
    return score


def _fail_alike(ours: Outcome, theirs: Outcome) -> bool:
    """The compiler raises subclasses of NumPy's errors, with NumPy's words."""
    kinds = type(ours.error), type(theirs.error)
    is_related = issubclass(kinds[0], kinds[1]) or issubclass(kinds[1], kinds[0])
    return bool(ours.error and theirs.error) and is_related and ours.problem == theirs.problem


def pattern(trials: Sequence[Trial], tolerance: float) -> str:
    """A hint for the mistakes that any exercise about gradients invites, or else ""."""
    for words, hint in ERROR_HINTS.items():
        if any(words in trial.outcome.problem for trial in trials):
            return hint
    if all(_is_swapped(trial, tolerance) for trial in trials):
        return "The results are right, but they are swapped. Return them in the inputs' order."
    found = [trial.difference for trial in trials if trial.difference]
    found = [one for one in found if one.place == found[0].place]
    if found and all(one.got is None for one in found):
        return "Your function gives `None`. Is a `return` missing?"
    both = [(numbers(one.wanted), numbers(one.got)) for one in found]
    pairs = [(wanted, got) for wanted, got in both if wanted is not None and got is not None]
    if not pairs or len(pairs) < len(both):
        return ""
    mistake = find_mistake(pairs, lambda wanted, got: close(wanted, got, tolerance), distinct=3)
    return f"Yours {mistake.how}. {mistake.advice}".strip() if mistake else ""


def _is_swapped(trial: Trial, tolerance: float) -> bool:
    wanted, got = trial.wanted, trial.outcome.value
    if (
        not isinstance(wanted, tuple)
        or not isinstance(got, (tuple, list))
        or len(got) != len(wanted)
    ):
        return False
    same = [[is_same(other, x, tolerance) for other in wanted] for x in got]
    return len(set(swapped(same).values())) == sum(not row[i] for i, row in enumerate(same))

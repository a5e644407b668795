"""A statement's formulas, run on the numbers beside them, give the adjoints that the walk shows."""

import numpy as np
import pytest
from browser import examples

from explorer.model.session import open_session
from explorer.views import adjoints
from explorer.views.adjoints.equations import formulas_of
from explorer.views.adjoints.replay import replay_of


def gated(wz, wc, xs):
    h = np.zeros(3)
    for x in xs:
        z = 1 / (1 + np.exp(-(wz @ h + x)))
        c = np.tanh(wc @ h + x)
        h = (1 - z) * h + z * c
    return np.sum(h**2)


def adjoints_after(steps):
    return {slot: np.copy(total) for step in steps for slot, total in step.sets}


def worked_out(row, formulas, before, after):
    """Pairs of an adjoint by the formulas, and the same adjoint by the walk."""
    own = {slot.name for slot in row.slots}
    names = {x: f"{x.name}{'_old' * (x.name in own)}_adjoint" for x in row.reads if x in after}
    scope = {"np": np} | {name: before.get(x, 0 * x.value) for x, name in names.items()}
    scope |= {f"{x.name}_adjoint": np.copy(after[x]) for x in row.slots if x in after}
    assigned = set()
    for formula in formulas:
        known = (var for var in formula.reads if var in row.frame.values)
        values = {formula.names(var): row.frame.values[var] for var in known}
        scope |= {k: x for k, x in values.items() if k not in assigned and "_adjoint" not in k}
        exec(formula.python, scope)
        assigned.update(map(formula.names, formula.targets))
    for slot, name in names.items():
        yield scope[name if name in assigned else f"{slot.name}_adjoint"], after[slot]


rng = np.random.default_rng(0)
LAYERS = [rng.normal(size=shape) for shape in [(4, 5), 5, (5, 3), 3, (6, 4), (6, 3)]]
PROGRAMS = [
    (examples.classifier, LAYERS, None),
    (examples.pendulum, (1.0, 0.5), None),
    (gated, [rng.normal(size=(rows, 3)) for rows in (3, 3, 20)], (0, 1)),
]


@pytest.mark.parametrize("fn, args, wrt", PROGRAMS, ids=[fn.__name__ for fn, _, _ in PROGRAMS])
def test_the_formulas_give_the_numbers(fn, args, wrt):
    run, compared = replay_of(open_session(fn, args, wrt), "reverse"), 0
    steps = run.ladder.steps
    for row in run.ladder.rows:
        if row.kind == "statement" and (formulas := formulas_of(run, row)):
            last = max(k for k, step in enumerate(steps) if step.row and row in step.row.chain())
            before, after = adjoints_after(steps[: row.first]), adjoints_after(steps[: last + 1])
            for ours, shown in worked_out(row, formulas, before, after):
                np.testing.assert_allclose(ours, shown, atol=1e-12, err_msg=row.code)
                compared += 1
    assert compared > 8


def test_a_cards_formula_is_the_rule_without_what_forward_mode_adds():
    def f(x, w, b):
        e = np.exp(x)
        y = e @ w
        z = y + b
        return np.sum(np.tanh(z))

    session = open_session(f, (np.ones((2, 2)), np.ones((2, 2)), np.ones(2)))
    cards = adjoints.page(session, "forward", 0, [], 0)["cards"]
    texts = {card["formula"]["text"] for card in cards if card["formula"]}
    assert {"y_tangent = e_tangent @ w + e @ w_tangent", "contribution = b_tangent"} <= texts

"""Draws, prints and external calls, as `derive` writes them and as the explorer draws them."""

import copy
import json
import random

import numpy as np
import pytest
import scipy.special
import scipy.stats
from oracle import assert_same

import compiler as C
from explorer.model.session import open_session
from explorer.views import passes

W, X = np.cos(np.arange(6.0)).reshape(3, 2), np.sin(np.arange(18.0)).reshape(6, 3)

slope = C.external(lambda x: -scipy.special.jv(1, x))
C.register_gradient("shown bessel")(lambda g, x: [g * slope(x)])
bessel = C.external(lambda x: scipy.special.jv(0, x)).with_gradient("shown bessel")


def dropout(h, rng):
    keep = rng.random(h.shape) > 0.3
    return h * keep / 0.7


def noisy(w, rng):
    batch = rng.choice(len(X), 4, replace=False)
    h = dropout(X[batch] @ w, rng)
    z = rng.normal(h, 0.1)
    loss = np.mean(bessel(z) ** 2)
    print(f"loss {loss:.3f}")
    return loss


def of_every_kind(w, rng):
    rng.random(3)  # which moves the generator on
    own, order = copy.deepcopy(np.random.default_rng(np.random.PCG64(4))), [0, 1, 2]
    np.random.seed(1), random.seed(2), random.shuffle(order)
    for _ in range(17):
        w = np.sin(w) * rng.standard_normal(2, dtype=np.float32)
        if own.random() < 0.5:
            w = w + scipy.stats.t.rvs(3, size=2, random_state=rng) * np.random.randn(2)
    return np.sum(w[order[0]] * w[random.Random(1).sample(range(3), 2)[1]])


def run_twice(w, rng):
    layer = C.checkpoint(lambda w: w * rng.random(2) * w)
    return np.sum(layer(w) * layer(w))


@pytest.mark.parametrize("fn", [noisy, of_every_kind, run_twice])
def test_a_derivation_draws_what_the_gradient_does(fn):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    derivation = C.derive(fn, W, ours)
    exec(derivation.python, names := derivation.constants)
    value, (gradient,) = names[f"{fn.__name__}_adjoint"](W, ours)
    module = C.capture(C.value_and_grad(fn), W, theirs)
    assert_same((value, gradient), C.evaluate(module, W, theirs))
    assert ours.random() == theirs.random()


def test_a_derivation_writes_the_calls_as_the_user_does():
    derivation = C.derive(noisy, W, np.random.default_rng(0))
    for text in ("batch = rng.choice(6, size=4, replace=False)", "= bessel(z)", "= slope(z)"):
        assert text in derivation.python
    assert r"\mathrm{bessel}(z)" in derivation.latex
    assert "external" not in derivation.python and "print" not in derivation.python


def test_the_explorer_says_which_statements_call_python(capsys):
    rng = np.random.default_rng(0)
    session = open_session(noisy, (W, rng))
    source, gradient = (passes.stage(session, k)["picture"] for k in (0, 1))
    cells = [row["cells"][0] for row in source["rows"] if row["parent"] < 0]
    assert [x["tag"] for x in cells] == [*["random draw"] * 3, "external call", "output"]
    assert all("python" in x["looks"] for x in cells)
    assert gradient["rows"][0]["cells"][1]["lead"] == "what was drawn counts as a constant"
    fuse = [step.name for step in session.program.history].index("Fuse")
    rows = passes.stage(session, fuse)["picture"]["rows"]
    assert "bessel(z)" in [row["name"] for row in rows if "python" in row["cells"][1]["looks"]]
    for k in range(len(session.program.pipeline) + 1):
        assert "external(" not in json.dumps(passes.stage(session, k).get("picture"))
    assert rng.random() == np.random.default_rng(0).random() and not capsys.readouterr().out

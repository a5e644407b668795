"""An op that is declared outside the package, after it was imported, is like any other."""

import numpy as np
import pytest
from ops import test_samples
from oracle import assert_same

import compiler as C
from compiler.ir.op import OPS
from compiler.ops import primitive
from explorer.model.session import open_session
from explorer.views import passes

X = np.array([-1.5, 0.25, 2.0])


@pytest.fixture
def softsign():
    yield primitive(
        "softsign", lambda g, z, x: g / (1 + abs(x)) ** 2, expand=lambda x: x / (1 + abs(x))
    )
    del OPS["softsign"]


def names(module):
    return [binding.op.name for binding in module.main.body.walk()]


def test_it_passes_the_tests_of_every_op(softsign):
    ((fn, *args),) = OPS["softsign"].samples
    test_samples.test_value_and_text(OPS["softsign"], fn, args)
    test_samples.test_derivatives(OPS["softsign"], fn, args)


def test_it_folds_fuses_and_compiles(softsign):
    fn = lambda x: np.exp(softsign(x)) * softsign(3.0)
    stages = {stage.name: stage.after for stage in C.history(C.capture(fn, X))}
    assert names(stages["Simplify"]).count("softsign") == 1
    assert names(stages["Fuse"]).count("compute") == 1
    for target in ("cpu", "cuda-emulator"):
        assert_same(C.build(stages["Fuse"], target)(X), fn(X))


def test_it_takes_scalars_integers_and_kernels(softsign):
    def fn(x, n):
        return softsign(x[0]), softsign(n), C.compute((3,), lambda i: softsign(x[i]))

    args = np.float32(X), np.arange(3)
    assert_same(C.jit(fn)(*args), fn(*args), tol=1e-6)


def test_it_is_shown_by_its_name(softsign):
    def loss(x):
        y = softsign(x)
        return np.sum(y)

    assert C.check_gradient(loss, X)
    source = C.derive(loss, X).python
    assert "x_adjoint = 1 / (1 + abs(x)) ** 2" in source.replace("np.abs", "abs")
    picture = passes.stage(open_session(loss, [X]), 0)["picture"]
    assert picture["rows"][0]["cells"][0]["head"] == "y = softsign(x)"


def test_a_text_that_needs_an_undeclared_op(softsign):
    text = str(C.capture(lambda x: softsign(x), X)).replace("softsign", "hardsign")
    with pytest.raises(C.CompilerError, match="no primitive has been declared as 'hardsign'"):
        C.parse(text)


@pytest.mark.parametrize("name", ["tanh", "undetermined"])
def test_it_cannot_replace_one_of_ours(name):
    with pytest.raises(C.CompilerError, match="a name that no op has"):
        primitive(name, lambda g, z, x: g, expand=lambda x: x)


def test_it_takes_an_operand_for_each_rule(softsign):
    with pytest.raises(C.CompilerError, match=r"1 rule\(s\), for 2 operands"):
        C.grad(lambda x: softsign(1.0, x))(2.0)


def test_a_rule_can_rewrite_it(softsign):
    @C.rule(softsign)
    def pull_out_the_sign(x):
        """softsign(-a)  →  -softsign(a)"""
        match x.definition:
            case (C.ops.negative, a):
                return -softsign(a)

    module = C.passes.Simplify(rules=[pull_out_the_sign])(C.capture(lambda x: softsign(-x), X))
    assert names(module)[-2:] == ["softsign", "negative"]

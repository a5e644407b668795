"""Statements in the user's names, and each as Python, as a label and as mathematics."""

import functools
import re
from xml.etree import ElementTree

import numpy as np
import programs
import pytest

import compiler as C
from compiler.text.statements import Statements

V, M = C.f64[3], C.f64[3, 3]


def formulas(fn, *args):
    main = C.capture(fn, *args).main
    return [each.formula for each in Statements(main).within(main.body)]


def rms_norm(x):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def network(w1, b1, x):
    h = np.tanh(x @ w1 + b1)
    h = h + rms_norm(h) @ w1
    return np.mean(h**2)


def test_a_statement_ends_at_a_name_or_where_a_helper_returns():
    main = C.capture(network, M, V, M).main
    found = Statements(main)
    assert [
        (s.name, s.formula.text, len(s.root.origin.stack[:-1])) for s in found.within(main.body)
    ] == [
        ("h", "h = tanh(x @ w1 + b1)", 0),
        ("", "h / sqrt(mean(h * h, axis=1, keepdims) + 1e-06)", 1),
        ("h", "h = h + rms_norm(h) @ w1", 0),
        ("out", "out = mean(h**2)", 0),
    ]
    assert [b for s in found.within(main.body) for b in s.bindings] == list(main.body.bindings)
    assert [found.name(b.result) for b in main.body.bindings[:3]] == ["x @ w1", "x @ w1 + b1", "h"]


@pytest.mark.parametrize(
    ("fn", "text"),
    [
        (lambda a, b, c: a - (b - c), "a - (b - c)"),
        (lambda a, b, c: a / (b * c), "a / (b * c)"),
        (lambda a, b, c: (-a) ** 2 - b**-2, "(-a)**2 - b**-2"),
        (lambda a, b, c: (a**b) ** c, "(a**b) ** c"),
        (lambda a, b, c: (a + b).T @ (b * c), "(a + b).T @ (b * c)"),
        (lambda a, b, c: a @ b * c, "(a @ b) * c"),
        (lambda a, b, c: (a > b) & (b > c), "(a > b) & (b > c)"),
        (lambda a, b, c: (a * b)[0, 1:], "(a * b)[0, 1:]"),
    ],
)
def test_brackets(fn, text):
    (formula,) = formulas(fn, M, M, M)
    assert formula.right.python.replace("(-a) ** 2", "(-a)**2") == text
    a, b, c = np.random.default_rng(0).uniform(1, 2, (3, 3, 3))
    np.testing.assert_array_equal(eval(formula.right.python), fn(a, b, c))


def test_mathematics():
    def step(w1, theta, h_adjoint):
        w1_adjoint = w1.T @ (h_adjoint * (1 - theta**2)) / 2
        return w1_adjoint

    (formula,) = formulas(step, M, M, M)
    assert formula.unicode == "w̄₁ = w₁ᵀ (h̄ ⊙ (1 − θ²)) / 2"
    assert formula.latex.replace(" ", "") == (
        r"\bar{w}_{1}=\frac{w_{1}^{\top}\,(\bar{h}\odot(1-\theta^{2}))}{2}"
    )
    assert formula.cut(34) == "w1_adjoint = w1.T @ … / 2"
    assert formula.right.renamed(lambda var: var.name == "theta" and "-0.5").text == (
        "w1.T @ (h_adjoint * (1 - (-0.5) ** 2)) / 2"
    )


def test_a_users_key_stays_text():
    key = "<b>}$\\input{x}&"
    (formula,) = formulas(lambda p: p[key], {key: V})
    assert repr(key) in "".join(ElementTree.fromstring(formula.mathml).itertext())
    assert "\\input" not in formula.latex
    assert not re.search(r"(?<!\\)[$&]", formula.latex)


@pytest.mark.parametrize("program", [*programs.models, *programs.control], ids=lambda p: p.name)
def test_no_temporary_is_called_by_its_number_at_any_stage(program):
    module = C.capture(programs.as_loss(program.fn), *program.inputs())
    for stage in C.history(C.passes.Gradient(program.wrt)(module)):
        if stage.name in ("Inline", "Fuse"):
            found = Statements(stage.after.main)
            for binding in stage.after.main.body.walk():
                texts = [found.name(var) for var in binding.results]
                if formula := found.formula(binding):
                    texts += [formula.text, *ElementTree.fromstring(formula.mathml).itertext()]
                assert not re.search(r"\bt\d+", " ".join(texts))


def test_a_long_chain_of_temporaries_stays_short():
    def chain(x):
        return functools.reduce(np.hypot, [x] * 1200)

    (formula,) = formulas(chain, V)
    assert "…" in formula.text and len(formula.text) < 400


@pytest.mark.parametrize(
    ("fn", "text"),
    [
        (lambda a, v: np.diag(v), "np.diag(v)"),
        (lambda a, v: np.linalg.solve(a, v), "np.linalg.solve(a, v)"),
        (lambda a, v: np.stack([v, -v], axis=1), "np.stack([v, -v], axis=1)"),
        (lambda a, v: np.array([v[0], v[1] * 2]), "np.array([v[0], v[1] * 2])"),
        (lambda a, v: np.any(a > 0, axis=0), "np.any(a > 0, axis=0)"),
        (lambda a, v: a.reshape(9)[:-1], "a.reshape(9)[:-1]"),
        (lambda a, v: np.zeros(3) + v, "np.zeros(3) + v"),
    ],
)
def test_what_the_compiler_spelled_out_is_written_as_people_write_it(fn, text):
    formula = formulas(fn, M, V)[-1]
    assert formula.right.python == text
    a, v = np.random.default_rng(0).normal(size=(3, 3)), np.arange(3.0)
    np.testing.assert_array_equal(eval(text), fn(a, v))

"""The marks of where a float32 model becomes float64."""

import numpy as np
import pytest

from explorer.graph.pictures import picture
from explorer.model.session import open_session

X = np.linspace(1, 2, 12, dtype=np.float32).reshape(3, 4)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def attention(x):
    scores = x @ x.T / np.sqrt(x.shape[-1])
    scores = scores + (1 - np.tri(len(x), dtype=scores.dtype)) * -1e10
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ x


def gpt(x, w):
    for _ in range(2):
        x = x + attention(x)
        x = np.where(x > 0, gelu(x @ w), 0.0) + np.zeros_like(x)
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return np.mean(np.clip(x, -1, 1))


def program_of(fn, *args):
    return open_session(fn, args).program


def test_each_cause_is_named_once_and_nothing_that_follows_from_one():
    drawn = picture(program_of(gpt, X, X.T @ X), 0)
    first, second = drawn["warnings"]
    assert f"Line {attention.__code__.co_firstlineno + 1}, in attention" in first
    assert "`np.sqrt(x.shape[-1])` is a NumPy float64" in first
    assert "in gelu" in second and "`np.sqrt(2 / np.pi)`" in second
    marked = [row["cells"][0]["head"] for row in drawn["rows"] if row["cells"][0].get("widens")]
    assert any(head.startswith("scores = x @") for head in marked)
    assert not any(head.startswith("weights") or "x.var" in head for head in marked)


def stored(x):
    out = np.zeros(x.shape)
    for i in range(20):
        out[i % 3] = x[i % 3] * 2
    return out


def in_place(x):
    y = x * 1
    y *= np.sqrt(2)
    return y.mean() / np.sqrt(3)


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: x + np.ones(4), "`np.ones(4)` is float64"),
        (lambda x: x * np.arange(4), "`np.arange(4)` is int64"),
        (lambda x: x @ np.eye(4), "`np.eye(4)` is float64"),
        (lambda x: x.astype(float), "`x.astype(float)`"),
        (stored, "`out` is float64"),
        (in_place, None),
        (lambda x: np.std(x * float(np.sqrt(2)), axis=0) * 2.0 + np.linalg.norm(x), None),
    ],
)
def test_what_counts(fn, words):
    found = picture(program_of(fn, X), 0)["warnings"]
    assert len(found) == bool(words) and all(words in note for note in found), found


def test_a_float64_model_has_no_marks():
    assert not picture(program_of(gpt, X.astype(float), np.eye(4)), 0)["warnings"]

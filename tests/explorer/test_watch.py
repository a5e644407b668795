"""`watch` without a browser: its numbers, its marks, and the steps that it can open."""

import copy
import gc
import inspect
import tracemalloc

import numpy as np
import pytest

import compiler as C
from explorer import watch
from explorer.watching import moments, record
from explorer.watching.picture import picture
from explorer.watching.still import still

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(100, 6)), RNG.normal(size=(100, 1))


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def line_of(fn, words):
    lines, first = inspect.getsourcelines(fn)
    return first + next(k for k, line in enumerate(lines) if words in line)


def deep(ws, b, x):
    h = x
    for w in ws:
        h = np.maximum(h @ w + b, 0)
    error = h - Y
    return np.mean(error**2)


def weights(scale):
    rng = np.random.default_rng(1)
    return [scale * (np.eye(6) + rng.normal(0, 0.1, (6, 6))) for _ in range(4)]


def regression(w, x, y, *, decay=0.0):
    guess = x @ w
    return np.mean((guess - y) ** 2) + decay * np.sum(w * w), {"guess": guess}


def test_keywords_extras_and_batches_of_any_size():
    step, plain = (f(regression, "w", has_aux=True) for f in (watch, C.value_and_grad))
    w, seen = np.ones((6, 1)), []
    for n in (32, 32, 5, 32):
        (value, extras), gradient = step(w, X[:n], y=Y[:n], decay=0.1)
        (wanted, guesses), slope = plain(w, X[:n], Y[:n], decay=0.1)
        np.testing.assert_allclose(extras["guess"], guesses["guess"])
        np.testing.assert_allclose(gradient, slope)
        seen.append((wanted, rms(w), rms(2 * (X[:n] @ w - Y[:n]) / n), slope))
        w -= 0.1 * gradient
    losses, sizes, adjoints, slopes = zip(*seen)
    np.testing.assert_allclose(step.losses, losses)
    np.testing.assert_allclose(step.value_sizes["w"], sizes)
    np.testing.assert_allclose(step.gradient_sizes["guess"], adjoints)
    view = step.explore(2)
    value, (gradient,) = C.evaluate(view.history[1].after, *view.session.args)
    assert value == pytest.approx(losses[2]) and gradient == pytest.approx(slopes[2])
    assert step.marks == [] and step.steps.tolist() == [0, 1, 2, 3]


def test_a_name_for_several_arrays_has_the_size_of_all():
    step = watch(deep)
    step(weights(1), 0.0, X)
    found = C.adjoints(deep)(weights(1), 0.0, X)
    for name in found.keys() | {"h"}:
        assert step.gradient_sizes[name] == pytest.approx([rms(found[name].adjoint)])
    with pytest.raises(KeyError, match=r"ws\[0\], .* h \(4\), error"):
        step.gradient_sizes["x"]


@pytest.mark.parametrize(
    ("scale", "bias", "kind", "name"),
    [
        (0.05, 0.0, "vanishing", "h (1)"),
        (20, 0.0, "exploding", "h (1)"),
        (1, np.array([0, 0, -9.0, -9, -9, -9]), "dead", "h (1)"),
    ],
)
def test_bad_weights_are_marked_on_their_line(scale, bias, kind, name):
    step = watch(deep)
    for _ in range(3):
        step(weights(scale), bias, X)
    (mark,) = step.marks
    assert (mark.kind, mark.step, mark.last) == (kind, int(kind == "dead"), 2)
    assert mark.name == name and mark.line == line_of(deep, "np.maximum")
    assert mark.name in still(step._run, is_running=False)[0]


def test_a_layer_that_is_all_dead_lets_no_gradient_through():
    step = watch(deep)
    step(weights(1), -9.0, X)
    assert "at `h (3)` it is 0, though at `h (4)` it is not" in step.marks[0].text


def test_a_model_that_fits_has_no_vanishing_gradient():
    def classify(w, x, target):
        z = x @ w
        log_p = z - np.log(np.sum(np.exp(z), axis=1, keepdims=True))
        return -np.mean(target * log_p)

    step = watch(classify)
    step(30 * np.eye(3), np.eye(3), np.eye(3))
    assert step.gradient_sizes["z"] < 1e-9 * step.gradient_sizes["log_p"] and step.marks == []


def test_a_rate_that_is_too_large_explodes_and_then_overflows():
    step, w = watch(regression, has_aux=True), np.ones((6, 1), np.float32)
    x, y, losses = X.astype(np.float32), Y.astype(np.float32), []
    with np.errstate(all="ignore"):
        for _ in range(80):
            (value, _), gradient = step(w, x, y)
            losses.append(value)
            w -= 5 * gradient
    exploding, broken = step.marks
    assert (exploding.kind, exploding.name) == ("exploding", "w") and 0 < exploding.step < 4
    assert (broken.kind, broken.step) == ("not finite", np.isfinite(losses).argmin())
    assert broken.line == line_of(regression, "return") and broken.last == 79
    shown = picture(step._run)
    assert (
        shown["marks"][1]["text"] == "The loss is infinite." and shown["steps"][-1] == broken.step
    )
    assert "<img" in still(step._run, is_running=False)[0]


def test_a_size_is_right_where_its_square_is_out_of_range():
    step, scales = watch(lambda w: np.sum(np.sin(w))), [1e200, 1e-200, 1e-160, 1, 0, 1e307]
    for scale in scales:
        step(scale * np.array([1.0, 7.0]))
    np.testing.assert_allclose(step.value_sizes["w"], 5 * np.array(scales))
    assert not step.marks


def fragile(w, x):
    masked = np.where(x[:, 0] > 100, -np.inf, w[0])
    gap = x @ w
    root = np.sqrt(gap)
    return np.sum(root) + np.sum(np.exp(masked))


@pytest.mark.parametrize(
    ("w", "x", "name", "words", "line"),
    [
        ([1, -2], 1, "root", "first to hold a NaN", "np.sqrt"),
        ([1, -1], 1, "gap", "the gradient of `gap` gets an infinity", "np.sqrt"),
        ([1, 1], np.nan, "gap", "The argument `x` holds a NaN", "x @ w"),
        ([np.nan, 1], 1, "w", "already holds a NaN", "np.where"),
    ],
)
def test_the_first_nan_is_traced_past_a_mask(w, x, name, words, line):
    step, data = watch(fragile), np.array([[1.0, 1.0], [200.0, 0.0]])
    step(np.ones(2), data)
    data[0, 1] = x
    step(np.array(w, float), data)
    (mark,) = (mark for mark in step.marks if mark.kind == "not finite")
    assert (mark.step, mark.name, mark.line) == (1, name, line_of(fragile, line))
    assert words in mark.text
    np.testing.assert_array_equal(step.explore(1).session.args[1], data)
    assert step.explore(0).session.args[1][0, 1] == 1


def test_a_recurrence_is_compared_from_its_first_iteration_to_its_last():
    def recurrent(w, xs, n):
        h = np.zeros(6)
        for t in range(n):
            h = np.tanh(h @ w + xs[t])
        return np.sum(h)

    step = watch(recurrent)
    for n in (0, 2, 30):
        step(0.5 * np.eye(6), X, np.int64(n))
    assert [(mark.kind, mark.step, mark.name) for mark in step.marks] == [
        ("vanishing", 2, "h (first)")
    ]
    np.testing.assert_array_equal(step.gradient_sizes["h (last)"], [np.nan, 1, 1])


def test_the_distributions_are_those_of_the_entries():
    step, w = watch(lambda w: np.sum(w**3)), np.linspace(-1, 3, 5000)
    step(w)
    shown = picture(step._run)
    bands = np.frombuffer(shown["quantiles"], "<f4").reshape(2, 5).T * shown["series"][0]["scales"]
    wanted = np.quantile([w, 3 * w**2], [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)
    np.testing.assert_allclose(bands, wanted, rtol=0.03, atol=0.03)


DATA = np.arange(3.0)


class Settings:
    scale = 1.0


def scaled(w):
    return np.sum(w * DATA) * Settings.scale


def test_globals_are_as_they_were_or_it_says_so(monkeypatch, capsys):
    step = watch(scaled)
    step(np.ones(3))
    monkeypatch.setitem(globals(), "DATA", np.zeros(3))
    step(np.ones(3))
    assert [C.evaluate(step.explore(k).history[0].after, np.ones(3)) for k in (0, -1)] == [3, 0]
    assert not capsys.readouterr().err
    monkeypatch.setattr(Settings, "scale", 2.0)
    step.explore(0)
    assert "At step 0 the loss was 3, but here it is 6" in capsys.readouterr().err


@pytest.mark.parametrize("source", [np.random.default_rng(0), np.random])
def test_a_step_opens_on_its_own_draws(source, monkeypatch, capsys):
    monkeypatch.setattr(moments, "FIRST_STEPS", 2)
    monkeypatch.setattr(moments, "BYTES_PER_STEP", 1)  # The marked step is copied after it has run.
    step = watch(lambda w: np.sum(np.log(w + source.random(5))))
    for w in (1.0, 1.0, 1.0, -9.0, 1.0):
        step(np.full(5, w))
    wanted = copy.deepcopy(source.random.__self__).random()
    for k in (0, 1, 3):
        view = step.explore(k)
        _, (gradient,) = C.evaluate(view.history[1].after, *view.session.args)
        assert rms(gradient) == pytest.approx(step.gradient_sizes["w"][k])
    assert source.random() == wanted and not capsys.readouterr().err


class Dense:
    def __init__(self, inputs, outputs):
        self.w, self.gain = RNG.normal(size=(inputs, outputs)), 0.5

    def __call__(self, x):
        self.seen = x
        return self.gain * np.tanh(x @ self.w)


class Net:
    def __init__(self):
        self.layers, self.losses = [Dense(6, 4), Dense(4, 1)], []
        self.tied = {"first": [self.layers[0].w]}

    def loss(self, x):
        for layer in self.layers:
            x = layer(x)
        self.losses.append(np.mean((x - Y) ** 2))
        return self.losses[-1]


def test_an_object_is_watched_by_its_paths_and_changed_once():
    net, seen = Net(), []
    step, twin = watch(net.loss, wrt="self"), copy.deepcopy(net)
    for _ in range(3):
        _, gradient = step(X)
        _, wanted = C.value_and_grad(Net.loss)(twin, X)
        np.testing.assert_allclose(gradient.tied["first"][0], wanted.layers[0].w)
        seen.append((rms(wanted.layers[1].w), abs(wanted.layers[0].gain)))
        net.layers[0].w -= gradient.layers[0].w
        twin.layers[0].w -= wanted.layers[0].w
    sizes = [step.gradient_sizes[key] for key in ("self.layers[1].w", "self.layers[0].gain")]
    np.testing.assert_allclose(np.transpose(sizes), seen)
    view = step.explore(1)
    assert C.evaluate(view.history[0].after, *view.session.args) == pytest.approx(net.losses[1])
    np.testing.assert_allclose([net.losses, step.losses], [twin.losses] * 2)


def test_a_global_and_a_path_are_watched_by_their_names():
    step = watch(lambda p: np.sum(p["w"] ** 2 * DATA), wrt=("DATA", "p['w']"))
    step({"w": np.full(3, 2.0), "other": 1.0})
    sizes = {name: size[0] for name, size in step.gradient_sizes.items()}
    assert sizes == pytest.approx({"DATA": 4, "p['w']": rms(4 * DATA)})


def test_a_step_that_was_copied_after_its_writes_says_so(monkeypatch, capsys):
    monkeypatch.setattr(moments, "FIRST_STEPS", 1)
    monkeypatch.setattr(moments, "BYTES_PER_STEP", 1)
    step, net = watch(Net.loss), Net()
    step(net, X)
    step(net, X * np.nan)
    step.explore(1)
    assert "Step 1 was copied only after it had run" in capsys.readouterr().err


def test_a_long_run_keeps_evenly_spaced_steps_and_its_marks(monkeypatch):
    monkeypatch.setattr(record, "MOST_STEPS", 64)
    monkeypatch.setattr(moments, "MOST_BYTES", 200_000)
    step, w = watch(lambda w: np.sum(np.log(w))), np.ones(1000)

    def train(steps):
        for k in steps:
            w[:] = -1 if k == 333 else k + 1
            step(w)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    train(range(1))
    tracemalloc.start()
    try:
        early, late = train(range(1, 256)), train(range(256, 1024))
    finally:
        tracemalloc.stop()
    assert late < 1.2 * early < 400_000
    assert step.steps.tolist() == sorted([*range(0, 1024, 32), 333, 1023])
    np.testing.assert_allclose(step.gradient_sizes["w"][:3], [1, 1 / 33, 1 / 65])
    assert [step.explore(k).session.args[0][0] for k in (333, 512, -1)] == [-1, 513, 1024]
    with pytest.raises(C.CompilerError, match="nearest steps are 512 and 576"):
        step.explore(530)
    with pytest.raises(C.CompilerError, match="steps so far are 0 to 1023"):
        step.explore(1024)


def test_what_fails_is_not_a_step():
    step = watch(deep)
    with pytest.raises(C.CompilerError, match="h @ w"):
        step(weights(1), 0.0, X.T)
    with pytest.raises(C.CompilerError, match="cannot be called from compiled code"):
        C.jit(lambda x: step(weights(1), 0.0, x))(X)
    assert not len(step.steps) and picture(step._run)["steps"] == []

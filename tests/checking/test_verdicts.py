"""The check on right gradients, where it must stay calm, and on points that cannot be judged."""

import numpy as np
import pytest

import compiler as C

rng = np.random.default_rng(0)


def statuses(report):
    return [probe.status for found in report.inputs for probe in found.probes]


def logistic_map(x):
    for _ in range(100):
        x = 3.9 * x * (1 - x)
    return x


def doubling(x):
    while x < 10:
        x = x * 2
    return x


RIGHT = {
    "scalar": (lambda x, y: np.log(x) + x * y - np.sin(y), 2.0, 5.0),
    "python_ints": (lambda x, y: x * y, 2, 5),
    "tiny_and_huge": (lambda x: np.sum(np.log(x)), np.array([1e-9, 1e9])),
    "tinier_and_huger": (lambda x: np.sum(np.log(x)), np.array([1e-200, 1e200])),
    "tiny_in_a_gentle_function": (lambda x: np.sum(np.exp(x)), np.array([1e-9, 1e-300, 0.0])),
    "fast_wave": (lambda x: np.sin(1e6 * x), 0.3),
    "wave_far_out": (lambda x: np.sin(x), 1e6),
    "at_a_minimum": (lambda x: 1 + x * x, 0.0),
    "at_a_flat_minimum": (lambda x: 1 + x**4, 0.0),
    "constant": (lambda x: np.sum(x > 0) + 4.0, np.ones(2)),
    "constant_in_disguise": (lambda x: np.sum(np.exp(x) / np.sum(np.exp(x))), rng.normal(size=4)),
    "dead_relu": (lambda x: np.sum(np.maximum(x, 0)), np.array([-1.0, -1e-3, 2.0])),
    "large_offset": (lambda x: 1e6 + np.sin(x), 1.0),
    "float32_casts": (
        lambda x: np.sum(np.tanh(x.astype(np.float32) * np.float32(0.1) + np.ones(3, np.float32))),
        rng.normal(size=3).astype(np.float32),
    ),
    "tree_in_and_out": (
        lambda p: {"y": p["w"] @ p["v"][0], "n": np.argmax(p["w"]), "z": (p["v"][1] ** 2,)},
        {"w": rng.normal(size=(2, 3)), "v": [rng.normal(size=3), 1.5], "name": "model"},
    ),
    "result_of_a_run_time_size": (lambda x: x[x > 0] ** 2, np.array([1.0, -2.0, 3.0])),
    "harmless_stop_gradient": (
        lambda x: (lambda e: e / np.sum(e))(np.exp(x - C.stop_gradient(np.max(x)))),
        rng.normal(size=4),
    ),
    "loop_that_never_ends_nearby": (doubling, 0.01),
    "masked_input": (lambda x: np.log(np.sum(np.exp(x))), np.array([0.5, -np.inf, 1.0])),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_gradient_passes(name):
    report = C.check_gradient(*RIGHT[name])
    assert report.verdict == "pass" and report.ok and not report.culprits, report
    assert set(statuses(report)) == {"agrees"}, report


UNJUDGED = {
    "abs": (lambda x: np.abs(x), 0.0, "kink"),
    "lopsided": (lambda x: np.where(x > 0, 3 * x, x), 0.0, "kink"),
    "almost_at_a_kink": (lambda x: 1 + np.maximum(x, 0), 1e-14, "kink"),
    "vertical": (lambda x: np.cbrt(x), 0.0, "kink"),
    "floor": (lambda x: np.floor(x) + x, 2.0, "jump"),
    "sign": (lambda x: np.sign(x), 0.0, "jump"),
    "drowned": (lambda x: 1e20 + np.sin(x), 1.0, "round-off"),
    "cancelled": (lambda x: (x + 1e16) - 1e16 + x, 0.5, "round-off"),
    "staircase": (lambda x: np.log(1 + np.exp(x)), -33.0, "round-off"),
    "flat_in_floats": (lambda x: np.log(1 + np.exp(x)), -45.0, "round-off"),
    "chaos": (logistic_map, 0.3, "round-off"),
    "outside_the_domain": (lambda x: np.log(x), -1.0, "undefined"),
    "edge_of_the_domain": (lambda x: np.sqrt(x), 0.0, "undefined"),
    "stop_gradient": (lambda x: x * C.stop_gradient(x), 3.0, "cut"),
}


@pytest.mark.parametrize("name", UNJUDGED)
def test_what_cannot_be_judged_is_neither_passed_nor_failed(name):
    fn, x, status = UNJUDGED[name]
    report = C.check_gradient(fn, x)
    assert (report.verdict, report.culprits, statuses(report)) == ("inconclusive", (), [status])
    assert not report.ok and not report


def test_a_kink_does_not_stop_the_other_entries_from_passing():
    report = C.check_gradient(lambda x: np.sum(np.abs(x)), np.array([0.0, 2.0]))
    assert report.ok and statuses(report) == ["kink", "agrees"]
    assert "except at a kink" in repr(report)


def test_stop_gradient_is_quoted():
    report = C.check_gradient(lambda x, y: x * C.stop_gradient(x) + y * y, 3.0, 2.0)
    assert statuses(report) == ["cut", "agrees"]
    assert "`C.stop_gradient(x)` hides a dependence" in repr(report)


def test_a_nan_where_the_function_is_smooth_fails_and_is_traced():
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0))

    assert C.check_gradient(f, np.array([4.0, -1.0])).ok
    report = C.check_gradient(f, np.array([4.0, -1.0]), masked=False)
    assert (report.verdict, report.culprits) == ("fail", ())
    assert statuses(report) == ["agrees", "wrong"]
    assert "A NaN leaks from `np.sqrt(x)`" in repr(report)


def test_a_vertical_tangent_inside_a_smooth_function_fails():
    report = C.check_gradient(lambda x: np.sqrt(np.sum(x * x)) ** 2, np.zeros(2))
    assert (report.verdict, report.culprits, report.trouble.kind) == ("fail", (), "derivative")


def test_a_special_case_that_loses_the_derivative_fails_with_no_culprit():
    def f(x):
        if x == 0:
            return 0.0
        return 2 * x

    report = C.check_gradient(f, 0.0)
    assert (report.verdict, report.culprits) == ("fail", ())
    assert "Each rule is right on its own" in repr(report)


def test_wrt_takes_names_and_positions_and_a_module_will_do():
    def f(a, b, n=2):
        return np.sum(a * b) * n

    a = np.ones(2)
    module = C.capture(f, C.f64["n"], C.f64["n"])
    for target, wrt, names in [
        (f, "b", ["b"]),
        (f, (1, "a"), ["b", "a"]),
        (module, None, ["a", "b"]),
    ]:
        report = C.check_gradient(target, a, 2 * a, wrt=wrt)
        assert report.ok and [found.name for found in report.inputs] == names


def test_what_cannot_be_checked_is_an_error():
    with pytest.raises(C.CompilerError):
        C.check_gradient(lambda counts: counts.sum() * 0.5, np.arange(3))
    with pytest.raises(C.CompilerError, match="a type has no numbers"):
        C.check_gradient(np.sum, C.f64[3])
    with pytest.raises(C.CompilerError, match="nope"):
        C.check_gradient(lambda x: x * x, 1.0, wrt="nope")
    with pytest.raises(C.CompilerError, match="Legalize"):
        C.check_gradient(C.passes.Legalize()(C.capture(lambda x: x * x, 1.0)), 1.0)


def test_the_arguments_are_left_alone():
    x = rng.normal(size=5)
    x.flags.writeable = False
    assert C.check_gradient(lambda x: np.sum(x**3), x).ok


def test_a_large_input_takes_few_probes_that_still_move_every_entry():
    w = rng.normal(size=(600, 500))
    w[:3] = 0
    report = C.check_gradient(lambda w: np.sum(np.tanh(w)), w)
    (found,) = report.inputs
    assert report.ok and len(found.probes) < 100
    assert len(np.unique(np.concatenate([probe.pushes[0].at for probe in found.probes]))) == w.size


def test_the_displays_hold_no_noise_and_keep_text_as_text():
    key = "<b>&"
    report = C.check_gradient(lambda p: np.sum(np.sin(p[key])), {key: np.ones(3)})
    assert repr(report).splitlines()[2] == "  p['<b>&']  f64[3]  all 3 entries agree"
    assert "&lt;b&gt;&amp;" in report._repr_html_() and key not in report._repr_html_()


def test_an_infinite_derivative_is_followed_into_a_kernels_gradient():
    @C.kernel
    def gaps(a):
        return C.compute((3, 3), lambda i, j: C.reduce_sum(2, lambda k: (a[i, k] - a[j, k]) ** 2))

    report = C.check_gradient(lambda a: np.sum(np.sqrt(gaps(a))), rng.random((3, 2)))
    assert "The derivative of `np.sqrt(gaps(a))` makes an infinity" in repr(report)

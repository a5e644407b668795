"""`@function`: calls that stay calls."""

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, agree, refusal

import compiler as C

cases, refused = Cases(), Cases()


@C.function
def power(x, k):
    if k == 0:
        return 1
    half = power(x, k // 2)
    return half * half * x if k % 2 else half * half


@C.function
def total(x):
    return x[0] if len(x) == 1 else total(x[: len(x) // 2]) + total(x[len(x) // 2 :])


@C.function
def is_even(k):
    return True if k == 0 else is_odd(k - 1)


@C.function
def is_odd(k):
    return False if k == 0 else is_even(k - 1)


@C.function
def reduce(x, axis, how=np.sum, *, keep=False):
    return how(x, axis, keepdims=keep)


@C.function
def mean(z: C.f64["n"]):
    return z.sum() / len(z)


@cases
def the_base_case_is_a_python_number(x):
    return power(x[0], 5), power(x[1], 2 + int(x[0] > 0))


@cases
def recursion_on_halves(x):
    return total(x)


@cases
def mutual_recursion(x):
    return is_even(int(abs(x[0]) * 10))


@cases
def integers_that_must_be_constants(x):
    y = x[:, None] * np.ones(3)
    return reduce(y, 0), reduce(y, 1, np.max, keep=True)


@cases
def sizes_that_arise_at_run_time(x):
    return mean(x[x > -1]), total(x[x > -1]), mean(x[1:])


@cases
def a_closure_reads_arrays_and_sizes(x):
    n, w = len(x), x * 2

    @C.function
    def descend(h, k):
        return h if k == 0 else descend(np.tanh(h * w) / n, k - 1)

    first = descend(x, 3)
    w[0] = 9
    return first, descend(x, 2)


@cases
def a_closure_with_an_annotation_of_the_same_name(x):
    n = len(x)

    @C.function
    def scaled(z: C.f64["n"]):
        return z.sum() / n + len(z)

    return scaled(x[:2]), scaled(x)


@C.function
def step(state, rate=0.5):
    return {"x": state["x"] * rate, "tag": state["tag"], "rest": [state["x"].sum(), None]}


@cases
def trees_in_and_out(x):
    state = {"x": x, "tag": "a"}
    for _ in range(2):
        state = step(state)
    state["x"][0] = 1
    return state["x"], state["rest"][0], len(state["tag"])


@C.function
def tree_sum(x, depth):
    result = x
    for _ in range(depth):
        result = result + tree_sum(x / 2, depth - 1)
    return result


@cases
def the_base_case_is_an_empty_loop(x):
    return tree_sum(x, 3)


class Scaler:
    def __init__(self, k):
        self.k = k

    @C.function
    def apply(self, x):
        return x * self.k


@cases
def a_method_of_a_local_object(x):
    scaler = Scaler(x[0])
    first = scaler.apply(x)
    scaler.k = 3.0
    return first, scaler.apply(x)


@pytest.mark.parametrize("fn", cases)
def test_function(fn):
    agree(fn, VECTORS)
    agree(fn, [*VECTORS, VECTORS[1][:5]], C.f64["n"])


def test_one_copy_serves_every_integer():
    module = C.capture(lambda x: [power(x, k) for k in range(10)], 1.5)
    assert set(module.functions) == {"f", "power"}


def test_a_closure_called_twice_is_one_function():
    def f(x):
        layer = C.checkpoint(lambda h: np.tanh(h * x))
        return layer(layer(x))

    assert len(agree(f, VECTORS).functions) == 2


def test_a_function_is_its_own_entry():
    assert list(C.capture(power, 1.5, C.Tensor((), int, weak=True)).functions) == ["power"]


def test_a_kernel_means_the_same_outside_a_capture():
    @C.kernel
    def following(x):
        return C.compute(x.shape, lambda i: C.if_then_else(i + 1 < len(x), x[i + 1], 0.0))

    assert following(np.arange(3.0)).tolist() == [1, 2, 0]


@C.function
def forever(x):
    return forever(x + 1)


@C.function
def doubling(x):
    return x if x[0] > 5 else doubling(np.append(x, 1.0))[:20]


@C.function
def same(x):
    return x


refused.saying("calls itself on every path")(forever)
refused.saying("64 different shapes")(doubling)


@refused.saying("`y` may have been changed")
def writes_into_what_came_back(x):
    y = x * 2
    same(y)[0] = 1
    return y


@refused.saying("`z` is annotated as f64[n], but gets f32[20]")
def breaks_an_annotation(x):
    return mean(x.astype(np.float32))


@pytest.mark.parametrize("fn, words", refused)
def test_refusal(fn, words):
    message = refusal(fn, VECTORS[0])
    assert all(word in message for word in words), message


@C.function
def mixing(x, y, n):
    a, b, d = x, y, 0.5 * x
    if n > 1:
        for _ in range(n - 1):
            b = mixing(a, d, n - 1)
            a, d = mixing(a, 0.3, n - 1), np.sin(d)
    if n > 2:
        mixing(0.3, 0.3, n - 1)
    return x + b


def test_a_recursion_that_mixes_python_floats_and_numpys_settles():
    agree(lambda x: mixing(x[0], x[1], np.argmax(x) % 4), VECTORS)


def test_an_argument_that_is_none_on_some_paths():
    scaled = C.function(lambda x, gain: x if gain is None else x * gain)
    agree(lambda x: scaled(x, x[1] if x[0] > 0 else None), VECTORS)


def test_every_kind_of_parameter():
    def g(a, b: float = 2.0, /, c=3.0, *rest, d, e: int = 5, **more):
        return a * b + c * sum(rest) + d * e + more.get("a", 0.0)

    def h(a, *, b):
        return a - b

    def f(x):
        return g(x, d=x) + g(x, x, x, x, 1.0, d=2.0, e=3, a=x) + h(b=x, a=1.0)

    x = np.arange(3.0)
    assert np.array_equal(C.jit(f)(x), f(x))

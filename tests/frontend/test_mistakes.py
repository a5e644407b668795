"""Mistakes that a beginner makes. Each message says what, where and the way out, in their names."""

import math
import time
import traceback

import numpy as np
import pytest
from frontend.agree import Cases

import compiler as C

mistakes = Cases()
X, W = np.ones((5, 3)), np.ones((3, 2))


@mistakes.saying("x > 0", "np.where", ".any()")
def relu_with_if(x, w):
    if x > 0:
        return x
    return 0


@mistakes.saying("x > 0", "`&`")
def and_between_masks(x, w):
    return x[(x > 0) and (x < 1)].sum()


@mistakes.saying("max(x, 0)", "np.maximum")
def builtin_max_as_relu(x, w):
    return max(x, 0).sum()


@mistakes.saying("np.max(x, 0.0)", "axis")
def numpy_max_as_relu(x, w):
    return np.max(x, 0.0).sum()


@mistakes.saying("math.exp(x)", "NumPy's function")
def math_on_an_array(x, w):
    return math.exp(x)


@mistakes.saying("x * w", "f64[5, 3]", "f64[3, 2]")
def star_for_matmul(x, w):
    return (x * w).sum()


@mistakes.saying("w @ x", "f64[3, 2]")
def matmul_the_wrong_way_round(x, w):
    return (w @ x).sum()


@mistakes.saying("x - x.mean(axis=1)", "None]")
def forgets_keepdims(x, w):
    return (x - x.mean(axis=1)).sum()


@mistakes.saying("x ^ 2", "**")
def caret_for_power(x, w):
    return (x ^ 2).sum()


@mistakes.saying("x(0)", "[...]")
def round_brackets_for_an_index(x, w):
    return x(0).sum()


@mistakes.saying("np.sum[x]", "(...)")
def square_brackets_for_a_call(x, w):
    return np.sum[x]


@mistakes.saying("x.sum * 2", "`.sum()`")
def forgets_to_call_a_method(x, w):
    return x.sum * 2


@mistakes.saying("`.mean()`")
def returns_a_method(x, w):
    return x.mean


@mistakes.saying("x.size()", "without the brackets")
def calls_an_attribute(x, w):
    return x.sum() / x.size()


@mistakes.saying("x.summ", "`sum`")
def misspells_a_method(x, w):
    return x.summ()


@mistakes.saying("np.expp", "`exp`")
def misspells_a_function(x, w):
    return np.expp(x).sum()


@mistakes.saying("`hiden`", "`hidden`")
def misspells_a_variable(x, w):
    hidden = x @ w  # noqa: F841
    return hiden.sum()


@mistakes.saying("'W'", "'w'")
def misspells_a_key(x, w):
    params = {"w": w}
    return (x @ params["W"]).sum()


@mistakes.saying("dim=0", "axis")
def keyword_from_another_library(x, w):
    return x.sum(dim=0).sum()


@mistakes.saying("x[5]", "size 5")
def index_from_one(x, w):
    return x[5].sum()


@mistakes.saying("x[i + 1]", "out of bounds")
def off_by_one_in_a_loop(x, w):
    x, total = np.tile(x, (5, 1)), 0
    for i in range(len(x)):
        total += (x[i + 1] - x[i]).sum()
    return total


@mistakes.saying("len(x) / 2", "//")
def float_for_an_index(x, w):
    return x[: len(x) / 2].sum()


@mistakes.saying("range(x)", "len(")
def range_of_an_array(x, w):
    return sum(x[i].sum() for i in range(x))


@mistakes.saying("np.zeros(5, 3)", "np.zeros((5, 3))")
def shape_without_brackets(x, w):
    return (x + np.zeros(5, 3)).sum()


@mistakes.saying("np.concatenate(x, x)", "np.concatenate([a, b])")
def concatenate_without_a_list(x, w):
    return np.concatenate(x, x).sum()


@mistakes.saying("x.reshape(4, -1)", "f64[5, 3]")
def reshape_that_does_not_fit(x, w):
    return x.reshape(4, -1).sum()


@mistakes.saying("x.append", "np.append")
def appends_to_an_array(x, w):
    x.append(1)


@mistakes.saying("a, b = x", "5 values into 2")
def unpacks_too_few(x, w):
    a, b = x
    return (a * b).sum()


def no_return(x):
    np.tanh(x)


@mistakes.saying("no_return(x) @ w", "None", "`return`")
def helper_forgets_to_return(x, w):
    return (no_return(x) @ w).sum()


@mistakes.saying("None", "return")
def forgets_to_return(x, w):
    (x @ w).sum()


@mistakes.saying("no_return(x, w)", "1 positional argument")
def wrong_number_of_arguments(x, w):
    return no_return(x, w)


@mistakes.saying("total += ", "`total`")
def forgets_to_start_a_total(x, w):
    for row in x:
        total += row.sum()
    return total


@mistakes.saying("time.localtime()", "once")
def reads_the_date(x, w):
    return x.sum() * time.localtime().tm_year


@mistakes.saying("is known only at run time", "printed")
def builds_a_message(x, w):
    message = f"loss {x.sum():.2f}"
    return x.sum() * len(message)


@mistakes.saying("float(x)", ".astype(float)")
def float_of_an_array(x, w):
    return float(x)


@mistakes.saying("len(x.sum())", "scalar")
def length_of_a_number(x, w):
    return len(x.sum())


@mistakes.saying("np.spacing", "not supported")
def function_that_we_lack(x, w):
    return np.spacing(x.T @ x).sum()


@mistakes.saying("1j", "complex")
def complex_numbers(x, w):
    return abs(np.exp(1j * x)).sum()


@mistakes.saying("len(x)", "range(")
def forgets_range(x, w):
    for i in len(x):
        return x[i]


@mistakes.saying("i, v", "enumerate")
def forgets_enumerate(x, w):
    for i, v in x[0]:
        return i * v


@mistakes.saying("`sum`", "another name")
def hides_a_builtin(x, w):
    sum = 0
    return sum(x)


@mistakes.saying("out[0]", ".append")
def assigns_into_an_empty_list(x, w):
    out = []
    out[0] = x


@mistakes.saying("np.array(...)")
def list_for_an_array(x, w):
    return [v * 2 for v in x] - 1.0


@mistakes.saying("None", "`.append`")
def keeps_what_append_returns(x, w):
    return [].append(x).append(w)


@mistakes.saying("`np.log`")
def forgets_np(x, w):
    return log(x).sum()


@mistakes.saying("np.log(x, 2)", "`out`")
def base_of_a_logarithm(x, w):
    return np.log(x, 2).sum()


@mistakes.saying("np.mean(v", "square brackets")
def generator_for_numpy(x, w):
    return np.mean(v for v in x)


@mistakes.saying("['w']")
def attribute_for_a_key(x, w):
    return {"w": w}.w


@mistakes.saying("np.zeros(len(x) / 2)", "`//`")
def float_for_a_size(x, w):
    return np.zeros(len(x) / 2)


@pytest.mark.parametrize("fn, words", mistakes)
def test_the_message(fn, words):
    with pytest.raises(C.CompilerError) as caught:
        C.grad(fn)(X, W)
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert len(traceback.extract_tb(caught.value.__traceback__)) <= 2
    assert not any(word in message for word in ("Scalar", "Array", "Value", "functools", "Poison"))


def test_pythons_errors_keep_their_class():
    with pytest.raises(KeyError):
        C.jit(misspells_a_key)(X, W)


def test_a_result_that_cannot_be_returned_is_quoted():
    with pytest.raises(C.CompilerError, match=r"(?s)cannot return a .*x, iter\(x\)"):
        C.jit(lambda x: (x, iter(x)))(X)


def test_an_error_holds_the_program_up_to_it():
    def f(x, w):
        h = np.tanh(x)
        for i in range(100):
            scaled = h * i
            h = scaled @ w
        return h

    def g(x, w):
        for row in np.tanh(x):
            np.sin(row) @ w

    with pytest.raises(C.CompilerError) as caught:
        C.capture(f, np.ones((2, 3)), np.ones((4, 4)))
    assert "scaled = h * 0" in str(caught.value.captured)
    assert [x.name for x in caught.value.operands] == ["scaled", "w"]
    with pytest.raises(C.CompilerError) as caught:
        C.capture(g, C.f64["n", 3], np.ones((4, 4)))
    assert [p.name for p in caught.value.captured.main.params] == ["x", "w", "i"]
    assert "np.sin(row)" in str(caught.value.captured)

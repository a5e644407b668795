"""The tests and loops on data that cannot be compiled, and what the message says."""

import collections
import functools

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, refusal

refused = Cases()


@refused.saying("terms.append", "Only a list")
def appends_to_a_deque_under_a_test(x):
    terms = collections.deque()
    if x[0] > 0:
        terms.append(x)
    return len(terms)


@refused.saying("`y` is f64[20] on one path and f32[20] on another", "return y")
def two_dtypes(x):
    y = x
    if x[0] > 0:
        return x
    if x[1] > 0:
        y = x
    else:
        y = x.astype(np.float32)
    return y


@refused.saying("`act` is `sin` on one path and `cos` on another")
def two_functions(x):
    if x[0] > 0:
        act = np.sin
    else:
        act = np.cos
    return act(x)


@refused.saying("may have been changed through another name", 'picked["w"]')
def changes_one_of_two_dicts(x):
    a, b = {"w": 1.0}, {"w": 2.0}
    picked = a if x[0] > 0 else b
    a["w"] = 5.0
    return picked["w"]


@refused.saying("`y` has no value here", "return y")
def never_set(x):
    if x[0] > 100:
        y = x
    return y


@refused.saying("`except` cannot catch it")
def catches_what_data_raises(x):
    try:
        if x[0] > 0:
            raise ValueError
    except ValueError:
        return -x
    return x


@refused.saying("an iterator", "next(scales)")
def advances_an_iterator_under_a_test(x):
    scales = iter([1, 2, 3])
    if x[0] > 0:
        x = x * next(scales)
    return x * next(scales)


@refused.saying("`x` is f64[", "out[i] = ...")
def grows_for_as_long_as_the_data_says(x):
    while x.sum() < 100:
        x = np.append(x, 30.0)
    return x


@refused.saying("overflow")
def overflows_at_run_time(x):
    k = 1
    while x[0] * 0 + k < 1e30:
        k *= 3
    return k


@refused.saying("part of the way", "sum(rest)")
def goes_on_with_an_iterator_after_a_break(x):
    rest = iter([1.0, 2.0, 3.0])
    for i, v in enumerate(rest):
        if x[i] * v > 0:
            break
    return sum(rest)


@refused.saying("part of the way", "sum(rest)")
def goes_on_with_a_generator_after_any(x):
    rest = (v > 0 for v in x)
    return any(rest), sum(rest)


@refused.saying("the cached result of `table`")
def writes_into_a_cached_array(x):
    @functools.cache
    def table(n):
        return np.zeros(n)

    table(2)[0] = x[0]
    return table(2)


@refused.saying("`is False`", "`not`")
def a_bool_that_is_pythons_on_one_path(x):
    ok = False
    if x[0] > 0:
        ok = x[1] > 0
    return ok is False


@pytest.mark.parametrize("fn, words", refused)
def test_refusal(fn, words):
    message = refusal(fn, VECTORS[0])
    assert all(word in message for word in words), message

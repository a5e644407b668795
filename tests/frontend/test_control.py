"""Tests, loops and exits that depend on data."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, agree

import compiler as C

any_size, fixed_size = Cases(), Cases()


@any_size
def return_from_nested_tests(x):
    y = x * 2
    if x[0] > 0:
        if x[1] > 0:
            return y + 1
        y = y * y
    return y - 1


@any_size
def return_from_nested_loops(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] > 1.8:
                return i, j, x[i]
    return -1, -1, 0.0


@any_size
def returns_an_array_that_other_paths_go_on_writing(x):
    y = np.zeros(len(x))
    if x[0] < -1:
        if x[1] < -1:
            return -2, y
    for i, v in enumerate(x):
        y[i] = y[i - 1] + v
        if y[i] > 2:
            return i, y
    y[0] = 7
    return -1, y


@any_size
def loop_with_else(x):
    for position, v in enumerate(x):
        if v > 1.2:
            break
    else:
        position = -5
    return position


@any_size
def while_true_with_a_return(x):
    steps = 0
    while True:
        x = x / 2
        steps += 1
        if np.abs(x).max() < 0.01:
            return x, steps


@any_size
def while_with_continue_and_else(x):
    k, total = 0, 0.0
    while k < len(x):
        k += 1
        if x[k - 1] < 0:
            continue
        if total > 5:
            break
        total += x[k - 1]
    else:
        total = -total
    return total, k


@any_size
def walrus_in_the_test(x):
    while (size := np.abs(x).sum()) > 1:
        x = x / 3
    return size


@any_size
def best_so_far_starts_as_none(x):
    best = None
    for v in x:
        if best is None or v * v < best * best:
            best = v
    return best


@any_size
def previous_starts_as_none(x):
    previous, total = None, 0.0
    for v in x:
        if previous is not None:
            total += v * previous
        previous = v
    return total


@any_size
def other_ways_to_ask_for_none(x):
    best, total = None, 0.0
    for v in x:
        if best != None:  # noqa: E711
            total += best
        total += isinstance(best, float) + (best in (None, 1)) * 2 + (None in [best]) * 4
        if best == None or v > best:  # noqa: E711
            best = v
    return total, np.array(list(map(np.sin, x)))


@any_size
def previous_is_unbound_on_the_first_iteration(x):
    total = 0.0
    for i in range(len(x)):
        if i > 0:
            total += x[i] * previous
        previous = x[i]  # noqa: F841
    return total


def root_or_none(v):
    if v < 0:
        return None
    return np.sqrt(v)


@any_size
def helper_may_return_none(x):
    total = 0.0
    for v in x:
        root = root_or_none(v)
        if root is None:
            continue
        total += root
    return total


@any_size
def set_and_read_under_the_same_test(x):
    positive = x[0] > 0
    if positive:
        scale = x[1]
    y = x * 2
    if positive:
        y = y * scale
    return y


@any_size
def a_number_becomes_an_array(x):
    total = 0
    for v in x:
        total += v * np.arange(3)
    return total


@any_size
def the_dtype_widens_on_the_first_iteration(x):
    h = np.zeros(2, np.float32)
    for v in x:
        h = h * 0.5 + v
    return h


@any_size
def a_name_is_reused_with_another_shape(x):
    t, total = np.ones((2, 2)), 0.0
    for v in x:
        t = v * np.ones(3)
        total += t.sum()
    return total, t


@any_size
def ranges_of_every_kind(x):
    n, total = len(x), 0.0
    for i in range(n - 1, -1, -3):
        total = total * 0.9 + x[i]
    for i in range(2, n, 1 + int(x[0] > 0)):
        total -= x[i] * i
    for i in reversed(range(1, n, 2)):
        total = total * 0.9 + x[i]
    for i in range(n, 3):
        total = 0.0
    return total, len(range(1, n, 4))


@any_size
def zip_enumerate_and_reversed(x):
    total = 0.0
    for k, (a, b, i) in enumerate(zip(x, reversed(x[1:]), range(100)), 3):
        total = total * 0.5 + a * b * k - i
    return total


@any_size
def triangular_loop(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = x[i] - x[:i] @ out[:i] / 10
    return out


@any_size
def items_and_attributes_change_under_data(x):
    state, pair, box = {"count": 0}, [0.0, 1.0], Box(0.0)
    for v in x:
        if v > 0:
            state["count"] += 1
            pair[0] = pair[0] + v
        else:
            box.add(v)
    return state, pair, box.total


@dataclass
class Box:
    total: float

    def add(self, v):
        self.total += v


class Vec:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y) if k > 0 else self


@any_size
def objects_and_trees_are_carried(x):
    p, params = Vec(0.0, 1.0), {"w": x, "rest": [x[0], "tag"]}
    for v in x:
        p = p + float(v) * Vec(p.y, 0.5)
        params = {"w": params["w"] * 0.9, "rest": [params["rest"][0] + v, "tag"]}
    return p.x, p.y, params["w"], params["rest"][0]


@any_size
def layers_keep_their_state_across_a_long_loop(x):
    first, second = [{"h": 0.0}, {"h": 1.0}], [Box(0.0), Box(1.0)]
    params = {"w": 1.0}
    for v in x:
        for layer in first:
            layer["h"] = np.tanh(layer["h"] + v)
        params = {"w": params["w"] + v}
    for v in x:
        for layer in second:
            layer.add(v)
    params["w"] *= 2
    return first, second[1].total, params


@any_size
def nonlocal_counter(x):
    count = 0

    def tick(v):
        nonlocal count
        if v > 0:
            count += 1

    for v in x:
        tick(v)
    return count


@any_size
def boolean_operators_give_operands(x):
    a, b = np.floor(x[0]), x[1]
    return a or b, a and b, not a, 0 < a < b, (a > 0) + (b > 0), (not a) + (not b)


@any_size
def an_untaken_side_never_runs(x):
    i = int(x[0] * 100)
    return x[i] if 0 <= i < len(x) and x[i] > -5 else 0.0


@any_size
def generators_into_builtins(x):
    return (
        sum(v * v for v in x if v > 0) + 0.0,
        max(abs(v) for v in x),
        min((v for v in x if v > 0), default=9.0),
        any(v > 1.5 for v in x),
        all(v < 2 for v in x),
        sum(a * b for i, a in enumerate(x) for b in x[:i]),
        max(range(len(x)), key=lambda i: x[i]),
        sum(map(np.sin, x)),
    )


@any_size
def comprehensions_of_symbolic_length(x):
    squares = [v * v for v in x]
    rows = np.array([[i * v, 1.0] for i, v in enumerate(x)])
    return np.array(squares), sum(squares), len(squares), rows, np.stack([x * v for v in x], 1)


@any_size
def a_list_of_symbolic_length_is_still_a_list(x):
    signs = [int(v > 0) for v in x]
    return isinstance(signs, list), 1 in signs, 2 in signs, x * signs


@any_size
def double_buffering(x):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(30):
        new[1:-1] = 0.5 * (old[2:] + old[:-2])
        old, new = new, old
    return old, new


@any_size
def insertion_sort(x):
    y = x.copy()
    for i in range(1, len(y)):
        j = i
        while j > 0 and y[j - 1] > y[j]:
            y[j - 1], y[j] = y[j], y[j - 1]
            j -= 1
    return y


@any_size
def binary_search(x):
    y, low, high = np.sort(x), 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if y[middle] < 0.1:
            low = middle + 1
        else:
            high = middle
    return low


@any_size
def match_on_data(x):
    match int(x[0] > 0) + int(x[1] > 0), "tag":
        case 0, _:
            return x
        case (1 | 5) as k, str(name) if x[2] > 0:
            return x * k * len(name)
        case _:
            return -x


@any_size
def counting_for_ever_until_a_break(x):
    for k in itertools.count(1):
        x = x / 2
        if np.abs(x).max() < 1e-3:
            break
    return k


@any_size
def taylor_series_with_a_big_factorial(x):
    total, factorial = 0.0, 1
    for k in range(1, 40):
        factorial *= k
        total += (3 * x[0]) ** k / factorial
    return total


@any_size
def powers_beyond_sixty_four_bits(x):
    total = 0.0
    for k in range(80):
        total += x[0] * 1.99**k / 2**k + math.factorial(k) * 0.0
    return total


@any_size
def fibonacci_beyond_sixty_four_bits(x):
    a, b = 0, 1
    for _ in range(120):
        a, b = b, a + b
    return x * (b / a)


@fixed_size
def short_loop_with_a_break(x):
    total = 0.0
    for k in (1, 2, 3, 4):
        total += x[k]
        if total > 1:
            break
    return total, k


@fixed_size
def appends_and_growing_shapes(x):
    terms, grown = [], np.zeros(0)
    for v in x:
        terms.append(v * 2)
        grown = np.append(grown, sum(terms))
    return np.array(terms), grown


@fixed_size
def a_constant_while_gives_a_size(x):
    size = 1
    while size < len(x):
        size *= 2
    count = 0
    for k in range(40):
        count += k % 2
    return np.pad(x, (0, size - len(x))), x[0] + np.ones(count), [0.0] * count


@fixed_size
def a_while_that_pops(x):
    stack, total = list(x), 0.0
    while stack:
        total = total * 0.5 + stack.pop()
    return total


@fixed_size
def a_list_is_indexed_by_the_loop(x):
    layers, weights = [x * k for k in range(20)], [0.1 * k for k in range(20)]
    names = {f"w{k}": k for k in range(10)}
    for i in range(20):
        x = x + layers[i] * weights[i] + names.get(f"w{i}", 0)
    return x


@fixed_size
def a_size_that_follows_the_index_is_read_after_the_loop(x):
    for t in range(18):
        seen = np.cumsum(np.tile(x, 4)[: t + 1])
    return seen


@fixed_size
def counters_are_constants_after_the_loop(x):
    count = 0
    for i in range(30):
        x = np.sin(x)
        count += 2
    return x.reshape([1, -1]).sum(count - 60), [x] * (i - 27)


@fixed_size
def a_bad_index_on_a_path_that_is_not_taken(x):
    total = 0.0
    for i in range(3):
        if x[i] > 50:
            total += x[40 * i] + 1 / i
    return total


@any_size
def data_picks_from_a_list(x):
    experts = [{"w": x * k, "b": k} for k in range(3)]
    picked = experts[np.argmax(x[:3]) - 2]
    return picked["w"] + picked["b"] + [1, 0.5, 0.25][np.argmin(x[:3])]


@any_size
def grids_of_indices(x):
    out, total = np.zeros((len(x), 3)), 0.0
    for i, j in np.ndindex(out.shape):
        out[i, j] = x[i] * j
    for i, j in itertools.product(range(1, len(x)), range(2)):
        total = total * 0.5 + out[i, j + 1]
    for (i, j), v in np.ndenumerate(out):
        total += i * v - j
    return total


@any_size
def nested_comprehensions(x):
    y = np.concatenate([x, x])
    gram = [[np.exp(-((a - b) ** 2)) for b in y] for a in y]
    pairs = [(v, {"k": 2 * i}) for i, v in enumerate(y)]
    rows = [x * v for v in y]
    return np.array(gram), gram[1][2], sum(v * d["k"] for v, d in pairs), np.concatenate(rows)


@any_size
def an_array_shrinks(x):
    todo, total = x, 0.0
    while len(todo) > 0:
        total = total * 0.5 + todo[0]
        todo = todo[1:][todo[1:] > todo[0] - 1]
    for _ in range(len(x) - 2):
        x = 0.5 * (x[1:] + x[:-1])
    return total, todo, x


@any_size
def an_array_grows_by_a_bounded_step(x):
    kept, rows = np.zeros(0), np.ones((1, 2))
    for v in x:
        if v > 0:
            kept = np.append(kept, v)
        rows = np.vstack([rows, rows[-1] * v])
    return kept, rows


@any_size
def a_size_depends_on_a_branch(x):
    y = x[:3] if x[0] > 0 else x
    if x[1] > 0:
        y = y[y > 0]
    return y * 2


@any_size
def an_array_of_one_element_is_a_test(x):
    total = 0.0
    if x[:1].reshape(1, 1) > 0:
        total += 1
    return total + (2 if np.asarray(x[1] > 0) else 4)


@any_size
def data_says_which_item_of_a_list_changes(x):
    counts = [0, 0, 0]
    for v in x:
        counts[int(v * 3) % 3 - 1] += 1
    return counts, ("no", 1.0, 2.0)[1:][float(x[0]) > 0], range(2, 9 + int(x[0] > 0))[-1]


@dataclass(slots=True)
class Tally:
    total: float = 0.0


@any_size
def an_object_with_slots_changes_under_data(x):
    tally = Tally()
    for v in x:
        if v > 0:
            tally.total += v
    return tally.total


@any_size
def a_generator_has_no_effect_after_a_break(x):
    calls = 0

    def descend(w):
        nonlocal calls
        for _ in range(8):
            w -= 0.3 * w
            calls += 1
            yield w

    for k, w in enumerate(descend(x.copy())):
        if np.abs(w).max() < 0.6:
            break
    return w, k, calls


@pytest.mark.parametrize("fn", any_size + fixed_size)
def test_at_a_fixed_size(fn):
    agree(fn, VECTORS)
    agree(fn, [x[:5] for x in VECTORS])


@pytest.mark.parametrize("fn", any_size)
def test_at_a_symbolic_size(fn):
    agree(fn, [*VECTORS, VECTORS[1][:4]], C.f64["n"])

"""Lists whose length changes in loops and branches on data."""

import collections
import copy
import itertools

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, agree, ops_of, refusal
from oracle import assert_same, numeric_gradient

import compiler as C
from compiler.lowering.loops import LOOP, STORE
from compiler.lowering.memory.buffers import ASSIGN

ANY = C.f64["n"]
EXAMPLES = [*VECTORS, VECTORS[0][:3]]
loops, unrolled, refused = Cases(), Cases(), Cases()


@loops
def euler(x):
    states = [x[:2] * 1]
    for v in x:
        states.append(states[-1] + 0.1 * v * np.sin(states[-1]))
    return np.array(states)


@loops
def newton(x):
    target = 2 + x[0] ** 2
    guesses = [target]
    while abs(guesses[-1] ** 2 - target) > 1e-12:
        guesses.append((guesses[-1] + target / guesses[-1]) / 2)
    return np.array(guesses) * len(guesses)


@loops
def by_index(x):
    t, y = [0], [1.0]
    for i in range(len(x)):
        y.append(y[i] + x[i] * np.cos(t[i] + y[i // 2]))
        t.append(t[i] + 0.1)
    return np.column_stack((t, y))


@loops
def two_steps_back(x):
    a = [x[0], x[1]]
    for v in x:
        a.append(v * a[-1] / 2 - np.tanh(a[-2]))
    return sum(a) + a[0] + a[-1] + max(a)


@loops
def counter_in_a_while(x):
    y, n = [x[0]], 0
    while n < 70 + 10 * x[1]:
        y.append(np.sin(y[n]) + x[2] * y[n // 3] / 9)
        n += 1
    return np.asarray(y)


@loops
def filtered(x):
    kept, dropped = [], []
    for v in x:
        if v > x[0]:
            kept.append(v * v)
        else:
            dropped += [v, 2 * v]
    return np.concatenate([kept, dropped])


@loops
def comprehensions(x):
    pairs = [u * v for u in x for v in x[:3] if u > v]
    return np.array([*[x[0]], np.sum([v**2 for v in x if v > 0]), np.sum(pairs), len(pairs)])


def descend(x):
    w, history = x[0], {"loss": [], "w": []}
    for _ in range(200):
        w = w - 0.3 * (w - x[1])
        history["loss"].append((w - x[1]) ** 2)
        history["w"].append(w)
        if history["loss"][-1] < 1e-3:
            return w, history
    return w, history


@loops
def returned_early_from_a_helper(x):
    w, history = descend(x)
    return w * np.array(history["loss"]) + history["w"]


@loops
def stops_when_it_levels_off(x):
    losses, w = [], x[0]
    while True:
        w = 0.8 * w + x[1]
        losses.append(w * w)
        if len(losses) > 5 and np.std(losses[-5:]) < 0.01:
            break
    return np.array(losses[::2])


@loops
def a_while_in_a_for(x):
    errors = []
    for v in x:
        v = v * v + 1
        while v > 0.3:
            v = v / 2
            errors.append(v)
    return np.array(errors)


@loops
def a_triangle(x):
    products = []
    for i in range(len(x)):
        for j in range(i):
            products.append(x[i] * x[j])
    return np.array(products)


@loops
def a_table(x):
    table = []
    for u in x:
        row = []
        for v in x:
            row.append(np.sin(u - 2 * v))
        table.append(row)
    return np.array(table) * table[1][-1]


@loops
def rows_from_comprehensions(x):
    row, table = [[u * v for u in x] for v in x], []
    for w in x:
        row = [[np.tanh(u + w) for u in inner] for inner in row]
        table.append(row[1])
    return np.array(table)


@loops
def all_earlier_items(x):
    y = []
    for i in range(len(x)):
        total = x[i]
        for j in range(i):
            total = total - y[j] * np.exp(j - i)
        y.append(total)
    return np.array(y)


@loops
def records(x):
    log = []
    for step, v in enumerate(x):
        log.append({"step": step, "pair": (v, v * x[:2]), "phase": "train"})
    assert log[-1]["phase"] == "train"
    return sum(entry["step"] * entry["pair"][0] * entry["pair"][1] for entry in log)


@loops
def forwards_and_back(x):
    hs, h = [], np.zeros(3)
    for v in x:
        h = np.tanh(h[::-1] + v)
        hs.append(h)
    gradients = []
    for t in reversed(range(len(hs))):
        gradients.insert(0, hs[t] * t)
    return np.hstack(hs) + np.vstack(gradients).ravel() + np.stack(hs, axis=1).ravel()


@loops
def starts_as_integers(x):
    path = [np.array([1, 2])]
    for v in x:
        path.append(path[-1] - 0.1 * v * path[-1])
    return np.array(path) + sum(point[0] for point in path)


@loops
def a_stack(x):
    stack, total = [x[0] ** 2 + 3], 0.0
    while stack:
        width = stack.pop()
        if width > 0.4:
            stack.extend([width / 2, width / 3])
        else:
            total += np.sin(width)
    return total


@loops
def breadth_first(x):
    is_seen, queue, total = np.arange(len(x)) == 0, [0], 0.0
    while queue:
        u = queue.pop(0)
        total = total / 2 + x[u]
        for v in np.flatnonzero(abs(x - x[u]) < 0.5):
            if not is_seen[v]:
                is_seen[v] = True
                queue.append(int(v))
    return total


@loops
def reads_all_over_an_unbounded_iteration(x):
    ys = [1.0]
    for v in x:
        while v < 1:
            v = v + 1
            ys.append(ys[len(ys) // 2] + v)
    return ys[-1]


@loops
def a_window(x):
    window, means = [], []
    for v in x:
        window.append(v)
        if len(window) > 4:
            window.pop(0)
        means.append(sum(window) / len(window))
    return np.array(means)


@loops
def assigned_and_appended(x):
    runs = [0.0]
    for v in x:
        if v > 0:
            runs[-1] += v
        else:
            runs.append(v * v)
    runs.reverse()
    return np.array(runs)


@loops
def sorted_and_searched(x):
    ys, pairs = [0], []
    for k, v in enumerate(x):
        ys.append(v * v)
        pairs.append((k, v))
    pairs.sort(key=lambda pair: -pair[1])
    found = ys.index(max(ys)), ys.count(ys[1]), pairs[0][0]
    return np.cumsum(sorted(ys, reverse=True)) * np.dot(found, [1, 2, 3]) + pairs[1][1]


@loops
def batches(x):
    batch, total = [], 0.0
    for v in x:
        batch.append(v)
        if len(batch) == 3:
            total += np.prod(batch)
            batch = []
    return total + len(batch)


@loops
def added_and_not_appended(x):
    first = ys = [x[0]]
    for v in x:
        ys = ys + [ys[-1] * v]
    return np.array(ys + first + ys)


class Recorder:
    def __init__(self):
        self.seen = []

    def __call__(self, v):
        self.seen.append(v)
        return self.seen


@loops
def under_many_names(x):
    recorder = Recorder()
    alias, add = recorder.seen, recorder.seen.append
    for v in x:
        assert recorder(v) is alias
        add(v * v)
    before = copy.deepcopy(alias)
    add(x[0])
    assert isinstance(alias, list) and alias and alias != [] and x[0] in alias
    return np.array(list(itertools.chain(before[:0]))).sum() + np.dot(alias[1:], before)


@loops
def short_and_conditional(x):
    found = [x[0]]
    for k in range(3):
        if x[k] > 0:
            found.append(x[k] ** 2)
    return np.array(found)


@loops
def new_items_may_change(x):
    snapshots, u = [], x[:2] * 1
    for v in x:
        u += v * u[::-1] / 9
        snapshots.append(u.copy())
        snapshots[-1][0] = 7
    return np.array(snapshots)


@loops
def any_number_of_children(x):
    queue = [x[0]]
    for i in range(len(x)):
        parent = queue[i // 2 % len(queue)]
        for j in range(int(abs(x[i]) * 20)):
            queue.append(np.sin(parent) + x[j % 3])
    return np.array(queue)


@loops
def started_again_at_times(x):
    items = [x[0]]
    for v in x:
        if v < 1:
            items.append(np.sin(items[len(items) // 2]) * v)
        else:
            items = [x[0], v, v * v]
    return np.array(items)


@loops
def bursts(x):
    stack, total = [x[:2] * 1], 0.0
    for v in x:
        total, k = total + stack.pop()[0], 0
        stack.append(x[:2] * v)
        while k < 20 * v:
            stack.append(np.sin(stack[len(stack) // 2]))
            k += 1
        if len(stack) > 45:
            stack = stack[-5:]
    return np.array(stack) * total


@loops
def slices_across_the_first_and_last_items(x):
    items = [x[0], x[1] * 2]
    for v in x[x > 0]:
        items.append(v * v)
    items += [x[2], x[0] * 3]
    k = int(abs(x[0]) * 3)
    parts = items[1:], items[-3:], items[k:-1:2], items[::-1], items[-2:k:-2], items[k + 20 :]
    return np.concatenate([np.array(part) for part in parts])


@pytest.mark.parametrize("fn", loops)
def test_one_module_serves_every_length(fn):
    module = agree(fn, EXAMPLES, ANY)
    assert C.parse(str(module), module.constants) == module


def total_of(fn):
    return lambda x: np.sum(np.sin(fn(x)))


NATIVE = (euler, newton, counter_in_a_while, filtered, a_stack, any_number_of_children)


@pytest.mark.parametrize("fn", loops)
def test_the_gradient(fn):
    loss, x = total_of(fn), VECTORS[0][:7]
    module = C.passes.Gradient()(C.capture(loss, ANY))
    run = C.build(module) if fn in NATIVE else lambda x: C.evaluate(module, x)
    assert_same(run(x), (loss(x), numeric_gradient(loss, (x,), (0,))), tol=1e-6, dtype=False)


def long_history(x):
    states = [x]
    for _ in range(5000):
        states.append(states[-1] + 0.001 * np.sin(states[-1]))
    return np.array(states)


def test_a_long_history_is_one_loop_with_a_known_length():
    module = C.capture(long_history, C.f64[3])
    assert module.interface.result == C.f64[5001, 3]
    assert ops_of(module).count("for") == 1 and len(ops_of(module)) < 16


@pytest.mark.parametrize("fn", [any_number_of_children, started_again_at_times])
def test_an_iteration_copies_no_items(fn):
    """The hot path takes the first side of each test of a capacity."""

    def hot(block, depth):
        for binding in block.bindings:
            yield binding, depth
            for inner in binding.blocks[:1]:
                yield from hot(inner, depth + (binding.op.name == "while"))

    planned = C.history(C.capture(fn, ANY))[-1].after
    inside = {binding.op for binding, depth in hot(planned.main.body, 0) if depth > 1}
    assert STORE in inside and not inside & {ASSIGN, LOOP}


def test_items_that_nothing_reads_are_not_stored():
    def root(a):
        guesses = [a]
        while abs(guesses[-1] ** 2 - a) > 1e-12:
            guesses.append((guesses[-1] + a / guesses[-1]) / 2)
        return guesses[-1]

    assert not {"pack", "update"} & set(ops_of(C.capture(root, C.f64[()])))


def test_a_discarded_item_passes_nothing_back():
    def roots(x):
        found = []
        while len(found) < x[0]:
            found.append(np.sqrt(x[len(found)]))
        return np.sum(np.array(found)[:2])

    assert_same(C.grad(roots)(np.array([2.25, 4, 0])), np.array([1 / 3, 1 / 4, 0]))


@pytest.mark.parametrize(
    "fn", [euler, newton, counter_in_a_while, pytest.param(bursts, marks=pytest.mark.exhaustive)]
)
def test_other_transforms(fn):
    loss, x, v = total_of(fn), VECTORS[0][:3], np.array([1.0, 2, 3])
    (want,) = numeric_gradient(loss, (x,), (0,))
    second = C.capture(lambda x: C.jvp(C.grad(loss), (x,), (v,))[1], x)
    gradient = C.capture(C.grad(loss), x)
    (along,) = numeric_gradient(lambda x: C.evaluate(gradient, x) @ v, (x,), (0,))
    assert_same(C.evaluate(second, x), along, tol=1e-5)
    both = np.stack([x, x[::-1]])
    assert_same(C.evaluate(C.capture(C.vmap(loss), both), both), np.array(list(map(loss, both))))
    derivation = C.derive(loss, x)
    exec(derivation.python, names := dict(derivation.constants))
    adjoint = next(f for name, f in names.items() if name.endswith("_adjoint"))
    assert_same(adjoint(x)[1], (want,), tol=1e-6)


returned = Cases()


@returned
def a_history(x):
    w, history = descend(x)
    return w, history, history["w"]


@returned
def items_of_every_kind(x):
    log, best = ["start"], 0.0
    for k, v in enumerate(x):
        best = max(best, v)
        found = v if v > 0 else None
        log.append({"k": k, "best": best, "found": found, "row": [u * v for u in x], "of": "x"})
    log.append(x[:2] * 2)
    return log


@returned
def a_list_of_lists(x):
    table = []
    for u in x:
        row = [u]
        for v in x:
            row.append(float(u * v))
        table.append(row)
    return table, [(v, [v * u for u in x]) for v in x], x.tolist()


@returned
def appends_under_a_test(x):
    terms = []
    if x[0] > 0:
        terms.append(x)
    return terms


@returned
def a_generator_appends_until_the_break(x):
    log = []

    def logged():
        for k in range(3):
            log.append(k)
            yield k

    for k in logged():
        if x[k] < 0:
            break
    return log


@pytest.mark.parametrize("fn", returned)
def test_the_result_is_a_real_list(fn):
    module = C.capture(fn, ANY)
    module = C.parse(str(module), module.constants)
    for x in EXAMPLES:
        assert repr(C.evaluate(module, x)) == repr(fn(x))


def test_a_long_comprehension_is_returned():
    assert_same(
        C.jit(lambda x: [v * 2 for v in np.tile(x, 150)])(VECTORS[0]), [*VECTORS[0] * 2] * 150
    )


class Regression:
    def __init__(self):
        self.w, self.losses = 0.0, []

    def fit(self, x, log):
        self.steps = []
        while abs(step := 0.1 * np.mean(x - self.w)) > 1e-3:
            self.w += step
            self.losses.append(np.mean((x - self.w) ** 2))
            self.steps.append(step)
            log.append((len(self.losses), self.w))
        return self.w * 1.0


def test_a_loop_appends_to_lists_from_outside():
    ours, theirs, logs = Regression(), Regression(), ([], [])
    ours.w = theirs.w = np.float64(5)
    fit, builds = C.jit(ours.fit), []
    for x in [*VECTORS, *VECTORS]:
        assert_same(fit(x, logs[0]), theirs.fit(x, logs[1]))
        assert_same((ours.losses, ours.steps, logs[0]), (theirs.losses, theirs.steps, logs[1]))
        builds.append(len(fit.builds))
    assert builds[-1] == builds[2]


def test_a_gradient_hands_out_a_history():
    seen = []

    def loss(x):
        w, history = descend(x)
        for v in history["w"]:
            seen.append(v)
        return w, history

    (w, history), gradient = C.value_and_grad(loss, has_aux=True)(x := VECTORS[1])
    assert_same((w, history, seen), (*descend(x), history["w"]))
    assert_same(gradient, numeric_gradient(lambda x: descend(x)[0], (x,), (0,))[0], tol=1e-6)


def test_the_jacobian_of_a_list_is_a_list():
    def powers(x):
        found = [x]
        for _ in range(17):
            found.append(found[-1] * x)
        return found

    assert len(C.capture(powers, 1.0).interface.result.fields) == 18
    assert_same(
        C.evaluate(C.capture(C.jacobian(powers), 1.0), 1.0), list(np.arange(1.0, 19)), dtype=False
    )


@unrolled
def one_array_many_times(x):
    x, path = x.copy(), []
    for _ in range(20):
        x += 1
        path.append(x)
    return np.array(path)


@unrolled
def written_afterwards(x):
    rows = []
    for k in range(20):
        rows.append(x * k)
    rows[3][0] = 5
    return np.array(rows)


@unrolled
def one_dict_many_times(x):
    state, log, k = {"x": x}, [], 0
    while k < 20:
        log.append(state)
        state["x"], k = state["x"] + 1, k + 1
    return log[0]["x"]


@unrolled
def different_shapes(x):
    parts = []
    for k in range(20):
        parts.append(x[:k])
    return np.concatenate(parts)


@unrolled
def closures_and_names(x):
    steps, names = [], []
    for k in range(20):
        steps.append(lambda y, k=k: y + k)
        names.append(f"w{k}")
    return steps[4](x) * len(names[12])


@unrolled
def needs_no_data(x):
    numbers = [1, 1]
    for _ in range(300):
        numbers.append(numbers[-1] + numbers[-2])
    return x * (numbers[-1] % 7)


@pytest.mark.parametrize("fn", unrolled)
def test_a_constant_loop_is_unrolled_where_arrays_would_not_do(fn):
    assert not {"for", "while"} & set(ops_of(agree(fn, VECTORS)))


def test_the_first_iteration_makes_the_lists_of_a_dict():
    def train(x):
        history, other = collections.defaultdict(list), {}
        for epoch in range(3000):
            x = np.sin(x)
            other.setdefault("x", []).append(x[0])
            if epoch % 100 == 0:
                history["loss"].append(x @ x)
        return dict(history), other

    assert_same(C.jit(train)(VECTORS[0]), train(VECTORS[0]))


def test_a_mistake_after_a_long_loop_is_reported_as_itself():
    def f(x):
        t, xs = 0, []
        while t < 5000:
            xs.append(x := np.sin(x))
            t += 1
        return np.array(xs) @ np.ones(7)

    assert "np.ones(7)" in refusal(f, VECTORS[0])


def test_python_changes_a_list_of_known_length():
    def middle(x):
        squares = []
        for v in x:
            squares.append(v * v)
        squares[2:5] = [x[0]]
        return squares[10]

    agree(middle, VECTORS)


def test_a_python_float_among_float32s_makes_a_float64_array():
    def halves(x):
        ys = [0.1]
        for v in x:
            ys.append(v / 2)
        return np.array(ys), np.array(ys[1:])

    agree(halves, [VECTORS[0].astype(np.float32)], C.f32["n"])


def test_print_shows_the_list(capsys):
    def f(x):
        ys = [0]
        for v in x:
            ys.append(float(v))
        print(ys, {"ys": ys})

    f(VECTORS[0])
    want = capsys.readouterr().out
    C.evaluate(C.capture(f, ANY), VECTORS[0])
    assert capsys.readouterr().out == want


@refused.saying("cannot write into `y`", "item of a list", "y += v")
def written_in_place(x):
    y, path = x.copy(), []
    for v in x:
        y += v
        path.append(y)
    return np.array(path)


@refused.saying("cannot change", "item of a list")
def changed_after_it_is_stored(x):
    log, record = [], {"v": x[0]}
    for v in x:
        record = {"v": v}
        log.append(record)
    record["v"] = 0.0
    return log[-1]["v"]


@refused.saying("an item of `parts` is", "one shape")
def two_shapes(x):
    parts = []
    for v in x:
        parts += [v, np.ones(2) * v]
    return len(parts)


@refused.saying("changes while a loop walks it")
def grows_while_it_is_walked(x):
    todo = list(x)
    for v in todo:
        if v > 1:
            todo.append(v - 1)
    return len(todo)


@refused.saying("is being walked")
def a_short_list_grows_while_it_is_walked(x):
    todo = [x[0], x[1]]
    for v in todo:
        if v > 1:
            todo.append(v - 1)
    return len(todo)


@refused.saying("cannot compare")
def compared_inside_a_dict(x):
    return {"a": list(x)[:] + [1.0]} == {"a": [1.0, 2.0]}


@pytest.mark.parametrize(("fn", "words"), refused)
def test_what_is_refused(fn, words):
    with pytest.raises(C.CompilerError) as caught:
        C.capture(fn, ANY)
    assert all(word in str(caught.value) for word in words)


def test_an_empty_list_has_no_last_item():
    def last_large(x):
        found = []
        for v in x:
            if v > 100:
                found.append(v)
        return found[-1]

    assert "list index out of range" in refusal(last_large, VECTORS[0])

"""Random programs that change their arguments, a model and globals, in branches, loops and helpers.

Each is called several times, compiled in one world and by Python in another. After every call the
two must be alike, down to which things are the same. One may be refused, and has then changed
nothing. The gradient by the model's weights must match finite differences.
"""

import dataclasses
import textwrap

import numpy as np
from effects.worlds import Watcher, difference
from fuzz.compare import check_text, slope
from fuzz.faults import Fault, during, same
from fuzz.programs import run_source
from fuzz.scripts import Refused
from fuzz.templates import split

import compiler as C

PRELUDE = """
import collections, copy, types
import numpy as np
import compiler as C

class Layer:
    def __init__(self, w):
        self.w, self.x, self.calls, self.mean, self.rate = w, np.zeros(3), 0, np.zeros(3), 0.5
    def __call__(self, x):
        self.x = x
        self.calls += 1
        self.mean *= 0.5
        self.mean += x
        return np.sin(x * self.w + self.rate)

class Model:
    def __init__(self):
        self.a, self.b = Layer(np.cos(np.arange(3.0))), Layer(np.sin(np.arange(3.0)))
        self.layers, self.params = [self.a, self.b], {"w": self.a.w, "v": np.full(3, 0.3)}
        self.table, self.log, self.recent = np.zeros((ROWS, 3)), [], collections.deque(maxlen=2)
        self.seen = np.ones(1)
        self.last, self.space = None, types.SimpleNamespace(u=np.full(3, -0.2))

def last(log):
    return log[-1] if log else 0.0

model, spare, state = Model(), Layer(np.full(3, 0.7)), {"m": np.zeros(3), "t": 0, "log": []}
G, total, steps, losses = np.full(3, 0.1), 0.0, 0, []
"""
WORDS = {
    "o": split("m.a; m.b; m.layers[0]; m.layers[-1]; spare"),
    "i": split("0; 2; -1; steps % 4; m.a.calls % 3; s['t'] % 5"),
    "l": split("m.log; losses; s['log']; m.recent"),
    "n": split("steps; m.a.calls; s['t']; spare.calls; total; m.b.rate"),
    "p": split("y; y; z; x; G; s['m']; m.params['w']; m.params['v']; m.space.u; m.a.w; m.b.mean"),
}
WORDS["p"] += split("m.b.x; spare.w; m.layers[0].x")
VALUES = split("""
np.sin({p} + {p}); np.sin({p} * {p}); {p}; {p}[::-1]; {p}.copy(); {o}({p}); {o}({p} * 0.5)
np.sin({p} * np.mean(m.seen)); np.sin({p} + np.sum({l})); np.sin({p} + sum({l}))
np.cos({p} * {n}); np.sin(m.table[{i}] + {p}); np.sin(m.table[:4].sum(0) * {p}); m.table[{i}]
np.sin({p} * len({l})); np.sin({p} + last({l}) / 4); np.sin({p} + sum(m.recent))
C.grad(lambda v: np.sum({o}(v * {p})))({p} * 1); np.sin(C.grad(lambda o: np.sum(o({p} * 1)))({o}).w)
""")
STATEMENTS = split("""
{p} = {v}; y = {v}; y = y * 0.5 + {v}; z = {v}; {p} *= 0.5; {p} += 0.3 * {v}; {p}[1:] = {v}[0]
{p}[...] = {v}; m.table[{i}] = {v}; m.table[1:3, 1] += {v}[2]; np.add.at(m.table, [0, 0], {v})
{n} += 1; m.b.rate *= 0.9; total += {v}[0]; {l}.append({v}[1]); {l}.append({v}.sum())
m.last = {v}; m.last = ({v}, [{p}, {o}]); m.last = None; s["new"] = {v}; m.last = Layer({v})
m.a, m.b = m.b, m.a; m.layers[0] = {o}; m.last = copy.deepcopy({o}); {o}.w = {v}; {o}({v})
m.seen = np.append(m.seen, {v}[:2]); m.space = types.SimpleNamespace(u={v}); m.layers.reverse()
np.sin({v}, out={p})
""")
BLOCKS = (
    "if x0 > 0:\n{a}",
    "if x0 > 0:\n{a}\nelse:\n{b}",
    "if steps % 2:\n{a}",
    "for _ in range(2):\n{a}",
    "for _ in range(17):\n{a}",
    "for _ in range(int(x0 > 0) * 2):\n{a}",
    "if x0 > 0.6:\n{a}\n    return np.sum(y * z)",
)
GLOBALS = "global G, total, steps"
CALLS = 5


class MemoryWatcher(Watcher):
    """Two iterations that take the same view give one object, where NumPy makes two."""

    def __init__(self, names):
        super().__init__(names)
        self.first = {}

    def visit(self, x, path):
        if isinstance(x, np.ndarray):
            x = self.first.setdefault((x.ctypes.data, x.shape, x.strides), x)
        return super().visit(x, path)


@dataclasses.dataclass(frozen=True)
class Changing:
    seed: int
    statements: tuple[str, ...]

    @property
    def function(self):
        start = [GLOBALS, "y, z, x0 = x * m.a.w, np.cos(x), x[0]"]
        body = [*start, *self.statements, "return np.sum(np.sin(y + 2 * z) * m.params['w'])"]
        return "def f(m, x, s):\n" + textwrap.indent("\n".join(body), "    ") + "\n"

    def world(self):
        rows = 400 if self.seed % 2 else 5
        return MemoryWatcher(run_source.__wrapped__(f"ROWS = {rows}\n{PRELUDE}{self.function}"))

    def smaller(self):
        for k in reversed(range(len(self.statements))):
            rest = self.statements[:k] + self.statements[k + 1 :]
            yield dataclasses.replace(self, statements=rest)

    def describe(self):
        return f"seed {self.seed}\n{self.function}"


def generate(chance):
    has_blocks, has_aliases = chance.random() < 0.7, chance.random() < 0.6

    def fill(template):
        head, brace, rest = template.partition("{")
        if not brace:
            return head
        field, _, rest = rest.partition("}")
        word = fill(chance.choice(VALUES)) if field == "v" else chance.choice(WORDS[field])
        is_held = field == "v" or (field == "p" and head.endswith(("(", "[")))
        is_copied = is_held and has_blocks and not has_aliases  # which is refused less often
        return head + (f"({word} * 1)" if is_copied else word) + fill(rest)

    def block(depth):
        lines = [statement(depth) for _ in range(chance.randint(1, 2))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(depth):
        if has_blocks and depth < 2 and chance.random() < 0.45 / (1 + depth):
            return chance.choice(BLOCKS).format(a=block(depth + 1), b=block(depth + 1))
        if depth == 0 and chance.random() < 0.08:
            mark, body = chance.choice(["C.function", "C.checkpoint"]), block(2)
            head = f"@{mark}\ndef helper(x, y, z):\n    {GLOBALS}"
            return f"{head}\n{body}\n    return y * 1\ny = helper(x, y, z)"
        return fill(chance.choice(STATEMENTS))

    statements = tuple(statement(0) for _ in range(chance.randint(2, 6)))
    return Changing(chance.randrange(1000), statements)


def _call(world, f, x):
    return f(world.names["model"], x, world.names["state"])


def _check_a_module(program, x):
    """A snapshot changes only its arguments, so those are what is compared."""
    ours, theirs = program.world(), program.world()
    args = ours.names["model"], x.copy(), ours.names["state"]
    before = ours.look(*args)
    try:
        module = C.capture(ours.names["f"], *args)
    except C.CompilerError:
        return
    if told := difference(ours.look(*args), before):
        raise Fault("capture has changed something", told)
    check_text("capture", module)
    expected = _call(theirs, theirs.names["f"], x.copy())
    with during("the interpreter"):
        try:
            found = C.evaluate(module, *args)
        except C.CompilerError:
            return
    same("the interpreter", found, expected, 1e-9)
    for name in ("table", "log", "recent"):
        own = (Watcher({name: getattr(w.names["model"], name)}).look() for w in (ours, theirs))
        if told := difference(*own):
            raise Fault("the interpreter: the worlds differ", told)


def _check_the_gradient(program, points, found):
    """At the last point, after Python has made the calls before it."""

    def value(change):
        world = program.world()
        for x in points[:-1]:
            _call(world, world.names["f"], x.copy())
        world.names["model"].a.w += change
        return _call(world, world.names["f"], points[-1].copy())

    direction = np.cos(np.arange(3) * 2.0)
    measured = slope(value, [np.zeros(3)], {0: direction})
    if measured and not abs(found @ direction - measured[0]) <= measured[1]:
        raise Fault("finite differences disagree", f"{measured[0]}, not {found @ direction}")
    return bool(measured)


def _only_the_model_holds(world, w):
    """What is read by another route, or through a view, is a constant to the derivative."""
    others = Watcher({name: x for name, x in world.names.items() if name != "model"})
    others.look()
    views = (x for _, x in world.arrays if x is not w)
    return not any(np.shares_memory(x, w) for x in (*views, *(x for _, x in others.arrays)))


def check(program):
    """Raises a `Fault` or `Refused`, or returns how many gradients it has measured."""
    ours, theirs, measured = program.world(), program.world(), 0
    f, way = ours.names["f"], program.seed % 4
    native = [C.jit(f), C.jit(f), C.value_and_grad(f), C.value_and_grad(f, "m.a.w")][way]
    points = np.random.default_rng(program.seed).uniform(0.2, 1, (CALLS, 3))
    points *= (-1) ** np.arange(CALLS)[:, None]
    _check_a_module(program, points[program.seed % 2])
    for count, point in enumerate(points, 1):
        x, same_x = point.copy(), point.copy()
        before, _ = ours.look(x), theirs.look(same_x)
        is_apart = _only_the_model_holds(ours, ours.names["model"].a.w)
        expected = _call(theirs, theirs.names["f"], same_x)
        try:
            found = _call(ours, native, x)
        except C.CompilerError as error:
            if told := difference(ours.look(x), before):
                raise Fault("a refusal has changed something", told) from None
            raise Refused(error) from None
        except Exception:
            with during("the call"):
                raise
        value, gradient = found if way > 1 else (found, None)
        if told := difference(ours.look(x, value), theirs.look(same_x, expected)):
            raise Fault("the worlds differ", f"after call {count}, {told}")
        if gradient is not None and count in (1, 3) and is_apart:
            by_w = gradient.a.w if way == 2 else gradient
            measured += _check_the_gradient(program, points[:count], by_w)
    return measured

"""Lesson 11: build your own network."""
# mypy: allow-untyped-defs

import numpy as np

from .. import Exercise
from .draws import array, sizes


def _with(kind, backward):
    """That class, with another way back."""
    return type(kind.__name__, (kind,), {"backward": backward})


class Relu:
    def forward(self, x):
        self.x = x
        return np.maximum(x, 0)

    def backward(self, dout):
        return dout * (self.x > 0)


def _there_and_back(kind, x, dout):
    layer = kind()
    return {"forward": layer.forward(x), "backward": layer.backward(dout)}


def _one_row(rng):
    return array(rng, 1, 4), array(rng, 1, 4)


relu = Exercise(
    "Go back through a relu",
    Relu,
    inputs=_one_row,
    run=_there_and_back,
    mistakes=[
        (
            _with(Relu, lambda self, dout: np.maximum(dout, 0)),
            "That asks whether `dout` is positive. The slope depends on what went in: `self.x`.",
        ),
        (
            _with(Relu, lambda self, dout: 1.0 * (self.x > 0)),
            "That is the slope alone. Multiply it by the adjoint that comes in, `dout`.",
        ),
        (
            _with(Relu, lambda self, dout: dout * np.maximum(self.x, 0)),
            "That multiplies by the layer's value. Its slope is just 1 or 0.",
        ),
        (
            _with(Relu, lambda self, dout: dout),
            "An entry that was negative had no effect on the result, so it gets 0.",
        ),
    ],
    hints=["The slope is 1 where `self.x > 0`, and 0 elsewhere. `True` counts as 1."],
    explanation="A relu is a gate: the adjoint goes back only where the value came through.",
)


class Linear:
    def __init__(self, w):
        self.w = w
        self.b = np.zeros(w.shape[1])

    def forward(self, x):
        self.x = x
        return x @ self.w + self.b

    def backward(self, dout):
        self.dw = self.x.T @ dout
        self.db = np.sum(dout, axis=0)
        return dout @ self.w.T


def _linear_inputs(rng):
    rows, ins, outs = sizes(rng, 3)
    return array(rng, ins, outs), array(rng, rows, ins), array(rng, rows, outs)


def _through_linear(kind, w, x, dout):
    layer = kind(w)
    out, dx = layer.forward(x), layer.backward(dout)
    kept = {f"self.{name}": getattr(layer, name, "not set") for name in ("dw", "db")}
    return {"forward": out, **kept, "backward": dx}


def _linear_but(**wrong):
    """A layer that is right, but for its `dw`, its `db` or the `dx` that it returns."""

    def backward(self, dout):
        self.dx = Linear.backward(self, dout)
        vars(self).update({name: rule(self, dout) for name, rule in wrong.items()})
        return self.dx

    return _with(Linear, backward)


def _not_kept(wanted, got):
    lost = [name for name, x in got.items() if isinstance(x, str)]
    return f"Training reads the gradient from the layer. Store it as `{lost[0]}`." if lost else None


MEAN = "Add over the examples, and do not average: the loss has already divided by their number."

linear = Exercise(
    "Go back through a linear layer",
    Linear,
    inputs=_linear_inputs,
    run=_through_linear,
    diagnose=_not_kept,
    mistakes=[
        (
            _linear_but(dw=lambda self, dout: self.x @ dout),
            "A transpose is missing in `dw`. The product must add over the examples, which are "
            "the rows of both `self.x` and `dout`.",
        ),
        (
            _linear_but(dw=lambda self, dout: dout.T @ self.x),
            "That `dw` is transposed. Like `w`, it has a row for each input.",
        ),
        (_linear_but(dw=lambda self, dout: self.x.T @ dout / len(dout)), MEAN),
        (_linear_but(db=lambda self, dout: np.mean(dout, axis=0)), MEAN),
        (
            _linear_but(db=lambda self, dout: dout),
            "`b` was added to every row, so `db` collects from every row. Add them up.",
        ),
        (
            _linear_but(db=lambda self, dout: np.sum(dout, axis=1)),
            "That `db` has a number for each example. It needs one for each output: `axis=0`.",
        ),
        (
            _linear_but(db=lambda self, dout: np.sum(dout)),
            "That `db` is one number. It needs one for each output: add only over `axis=0`.",
        ),
        (
            _linear_but(db=lambda self, dout: np.sum(dout, axis=0, keepdims=True)),
            "The numbers in `db` are right, but `b` has only one axis. Leave out `keepdims`.",
        ),
        (
            _linear_but(dx=lambda self, dout: dout @ self.w),
            "A transpose is missing in what you return. It must have the shape of `x`.",
        ),
        (
            _linear_but(dx=lambda self, dout: (self.dw, self.db)),
            "Those stay in the layer. Return the adjoint of `x`, for the layer before this one.",
        ),
    ],
    hints=[
        "Each gradient has the shape of its array. Only one product of two of `self.x`, `self.w` "
        "and `dout`, with one transpose, has the shape of `w`, and only one that of `x`.",
        "`b` is broadcast down the rows, and the way back through a broadcast is a sum.",
    ],
    explanation="One product on the way forward, and two on the way back.",
)


class Network:
    def __init__(self, layers):
        self.layers = layers

    def scores(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def loss(self, x, target):
        z = self.scores(x)
        z = z - np.max(z, axis=1, keepdims=True)
        log_p = z - np.log(np.sum(np.exp(z), axis=1, keepdims=True))
        self.p = np.exp(log_p)
        return -np.sum(target * log_p) / len(x)

    def backward(self, target):
        dout = (self.p - target) / len(target)
        for layer in reversed(self.layers):
            dout = layer.backward(dout)


def _network_inputs(rng):
    rows, ins, hidden, outs = sizes(rng, 4)
    target = np.eye(outs)[rng.integers(outs, size=rows)]
    return array(rng, ins, hidden), array(rng, hidden, outs), array(rng, rows, ins), target


def _through_network(kind, first_w, last_w, x, target):
    """It is built of the layers above, so that only its own mistakes count."""
    first, last = Linear(first_w), Linear(last_w)
    network = kind([first, Relu(), last])
    loss = network.loss(x, target)
    network.backward(target)
    ends = {"the last layer's dw": last, "the first layer's dw": first}
    return {"loss": loss, **{name: getattr(x, "dw", "not set") for name, x in ends.items()}}


def _going_back(seed=lambda p, target: (p - target) / len(target), order=reversed, hands_on=True):
    def backward(self, target):
        dout = seed(self.p, target)
        for layer in order(self.layers):
            dx = layer.backward(dout)
            dout = dx if hands_on else dout

    return _with(Network, backward)


def _not_reached(wanted, got):
    if any(isinstance(x, str) for x in got.values()):
        return "A layer was left out. Call `layer.backward` for each of them."
    return None


chain = Exercise(
    "Go back through the network",
    Network,
    inputs=_network_inputs,
    run=_through_network,
    diagnose=_not_reached,
    mistakes=[
        (
            _going_back(seed=lambda p, target: p - target),
            "The loss is a mean over the examples, so its adjoints are divided by their number.",
        ),
        (
            _going_back(seed=lambda p, target: (target - p) / len(target)),
            "The sign is wrong. A higher score for the right digit lowers the loss.",
        ),
        (
            _going_back(seed=lambda p, target: (p - target) / target.size),
            "Divide by the number of examples, and not by the number of scores.",
        ),
        (
            _going_back(order=list),
            "The adjoint starts at the last layer. Go through them in reverse.",
        ),
        (
            _going_back(hands_on=False),
            "Every layer gets the same `dout`. What one returns is the `dout` of the one before.",
        ),
    ],
    hints=[
        "`self.p` holds the probabilities, and `len(target)` is the number of examples.",
        "`reversed(self.layers)` gives the last one first. Each turns `dout` into the next `dout`.",
    ],
    explanation="This is the backward sweep of lesson 2. The list of layers is its tape.",
)


class Swish:
    def forward(self, x):
        self.x = x
        gate = 1 / (1 + np.exp(-x))
        self.gate = gate
        return x * gate

    def backward(self, dout):
        dgate = dout * self.x
        direct = dout * self.gate
        indirect = dgate * self.gate * (1 - self.gate)
        return direct + indirect


def _swish_with(slope):
    return _with(Swish, lambda self, dout: dout * (self.gate + self.x * slope(self.gate)))


swish = Exercise(
    "Mend the swish",
    Swish,
    inputs=_one_row,
    run=_there_and_back,
    mistakes=[
        (
            _swish_with(lambda gate: 1 - gate**2),
            "`1 - gate**2` is the slope of `np.tanh`, but this gate is a sigmoid.",
        ),
        (_swish_with(lambda gate: 1 - gate), "Close. The sigmoid's slope has one more factor."),
        (
            _swish_with(lambda gate: 0),
            "`x` is used twice, as a factor and inside the gate. Both paths contribute.",
        ),
    ],
    hints=["The slope of a sigmoid whose value is `s` is `s * (1 - s)`."],
    explanation="The wrong version has the right shape and a likely size, and a network even "
    "learns with it. Only a check gives it away.",
)


def _judged_loss(answer):
    if abs(answer - np.log(10)) < 0.06:
        return "right"
    return round(float(answer), 1)


guessing = Exercise(
    "Predict the loss of a network that knows nothing",
    2.3,
    run=_judged_loss,
    mistakes=[
        (0.1, "That is the probability of the right digit. The loss is minus its logarithm."),
        (
            0.9,
            "That is how often it is wrong. The loss is `-np.log(p)`, for the right digit's `p`.",
        ),
        (1.0, "`np.log` is the natural logarithm, to the base e."),
        (-2.3, "The loss is *minus* the logarithm, so it is positive."),
        (0.0, "Only a network that is sure and right has a loss of 0."),
    ],
    hints=["With ten equal scores, each digit has the probability 0.1."],
    explanation="`-np.log(0.1)` is 2.3. A loss that stays there says that nothing is being learnt.",
)


def spread(inputs, outputs):
    return np.sqrt(2 / inputs)


start = Exercise(
    "Choose the spread of the weights",
    spread,
    inputs=lambda rng: rng.choice([2, 8, 18, 32, 50, 200], 2, replace=False).tolist(),
    tolerance=0.01,
    mistakes=[
        (
            lambda inputs, outputs: 2 / inputs,
            "That is the square of the spread, its variance. Take the root.",
        ),
        (
            lambda inputs, outputs: np.sqrt(1 / inputs),
            "That is right for `Tanh`, which lets small values through. A relu drops half of "
            "them, so each layer would still shrink the size by a factor of √2.",
        ),
        (
            lambda inputs, outputs: np.sqrt(2 / outputs),
            "Each output adds up one term for each input, so it is `inputs` that counts.",
        ),
        (
            lambda inputs, outputs: np.sqrt(2 / (inputs + outputs)),
            "That is Glorot's rule, which is made for `Tanh`. Solve the equation above.",
        ),
        (
            lambda inputs, outputs: np.sqrt(inputs / 2),
            "That is upside down. The more inputs are added up, the smaller each weight must be.",
        ),
    ],
    hints=["Solve `spread * np.sqrt(inputs / 2) == 1` for `spread`."],
    explanation="This is known as He initialisation.",
)

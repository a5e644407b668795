"""A module's gradient beside its finite differences, at one point, in float64.

Any result becomes one number through a cotangent c: the gradient of `np.sum(c * f(x))` is what
reverse mode computes from the seed c. For a scalar c is 1. Otherwise it is random, because a
cotangent of ones would hide a transposed rule, or anything about a softmax.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..autodiff.masks import Masks
from ..autodiff.modules import adjoint_module, with_result_like
from ..autodiff.parts import choose_parts, slots_of
from ..errors import CompilerError
from ..ir.cached import cached
from ..ir.module import Module
from ..ir.pytrees.trees import split_derivative, tree_map
from ..ir.record import recording
from ..ir.types import Tensor, TupleType, Type
from .differences import EPSILON, Finding, Line, Status, is_between_the_sides, judge
from .probes import Probe, Push
from .runner import BINDING, ENTRY, Runner
from .variants import in_float64, shaken, widened

MANY_RUNS = 200  # what the probes of a check usually come to


def random_cotangent(result: Any) -> Any:
    """A tree like `result`, of normal numbers from a fixed seed, with None for what is no float."""
    rng = np.random.default_rng(0)

    def draw(leaf: Any) -> Any:
        if not isinstance(leaf, (float, np.ndarray, np.floating)):
            return None
        array = np.asarray(leaf)
        if array.dtype.kind != "f":
            return None
        # Drawn in float32, so that a program and its float64 copy get the very same numbers.
        drawn = rng.standard_normal(array.shape, np.float32).astype(array.dtype)[()]
        return float(drawn) if type(leaf) is float else drawn

    return tree_map(draw, result)


def tensors(type_: Type, tree: Any, path: str = "") -> Iterator[tuple[str, Tensor, Any]]:
    """Each tensor of a type, with the Python that reads it and its place's content in `tree`."""
    if isinstance(type_, Tensor):
        yield path, type_, tree
    elif isinstance(type_, TupleType):
        parts = split_derivative(tree, type_.container)
        for position, field in enumerate(type_.fields):
            item = parts[1][position] if parts else None
            yield from tensors(field, item, path + type_.container.show_key(position))


def _flat(type_: Type, tree: Any) -> np.ndarray:
    floats = [np.ravel(x) for _, tensor, x in tensors(type_, tree) if tensor.is_float]
    return np.concatenate([np.zeros(0), *floats])


def _along(pushes: Sequence[Push], arrays: dict[int, np.ndarray]) -> np.ndarray:
    """The terms of a dot product with a direction."""
    return np.concatenate([arrays[p.slot].ravel()[p.at] * p.weights for p in pushes])


def _norm(x: np.ndarray) -> float:
    most = float(abs(x).max(initial=0.0))
    return most * float(np.linalg.norm(x / most)) if 0 < most < math.inf else most


class Comparison:
    """`module` on the tensors of its arguments, differentiated by what `wrt` names."""

    def __init__(
        self,
        module: Module,
        leaves: Sequence[Any],
        wrt: tuple[int | str, ...],
        masks: Masks = Masks.ALL,
        alone: bool = False,
    ) -> None:
        """A rule that is tested `alone` gets a random cotangent, and no leeway at a kink."""
        self.module, self.wrt, self.masks, self.alone = module, wrt, masks, alone
        self.parts = choose_parts(wrt, module.interface)
        self.leaves = [np.array(widened(leaf), order="C") for leaf in leaves]
        self.runner = Runner(in_float64(module), self.leaves)
        type_ = module.interface.result
        self.seeded = alone or not (isinstance(type_, Tensor) and not type_.shape)
        # Differentiated first and widened second: a rule may rely on its inputs being float32.
        with recording(None):
            fixed = with_result_like(module, self.runner.result)
            self.own_adjoint = adjoint_module(fixed, wrt, self.seeded, masks)
            self.adjoint = in_float64(self.own_adjoint)
        self._run = self.runner.prepare(self.runner.module, MANY_RUNS)
        # By the same engine as the runs that will be compared with it.
        self.outputs = _flat(type_, self._run(self.leaves))
        self.finite = np.isfinite(self.outputs)
        self.weigh(_flat(type_, random_cotangent(self.runner.result)))

    def weigh(self, cotangent: Any) -> None:
        """Sets the cotangent, as one flat array, and computes the gradient for it."""
        self.cotangent = np.where(self.finite, cotangent, 0.0) if self.seeded else np.ones(1)
        self.gradients = self._gradients(self.runner.prepare(self.adjoint, 3), self.leaves)
        self.widened_gradients = dict(self.gradients)  # which `deliver` leaves as they are
        self.__dict__.pop("gradient_noise", None)

    def seed(self) -> tuple[Any, ...]:
        """What the adjoint takes after the function's own arguments."""
        start = 0

        def cut(leaf: Any) -> Any:
            nonlocal start
            if leaf is None:
                return None
            start += np.size(leaf)
            part = self.cotangent[start - np.size(leaf) : start].reshape(np.shape(leaf))[()]
            return float(part) if type(leaf) is float else part

        return (tree_map(cut, random_cotangent(self.runner.result)),) if self.seeded else ()

    @property
    def seconds_per_run(self) -> float:
        copying = ENTRY * (4 * self.outputs.size + max(leaf.size for leaf in self.leaves))
        return self.runner.seconds(MANY_RUNS) + copying + BINDING * len(self.leaves)

    def claim(self, pushes: Sequence[Push]) -> tuple[float, float]:
        """The derivative according to autodiff, and the size of the terms that it is the sum of."""
        with np.errstate(all="ignore"):
            terms = _along(pushes, self.gradients)
            return float(terms.sum()), _norm(terms)

    def probe(self, pushes: tuple[Push, ...], seen: Collection[Status]) -> Probe:
        """Makes these pushes at once. They all have the same scale."""
        first, (claim, size) = pushes[0], self.claim(pushes)

        def noise() -> tuple[float, float]:
            of_x = EPSILON * first.scale * size if math.isfinite(size) else 0.0
            of_claim = _norm(_along(pushes, self.gradient_noise))
            return _norm(self.cotangent * self.output_noise) + of_x, of_claim

        line = Line(functools.cache(self._rise(pushes)), first.scale, claim, size, noise)
        status, derivative = (
            judge(line, seen) if self.finite.any() else Finding("undefined", math.nan)
        )
        at_kink = status == "kink"
        # Some outputs are not finite, and this entry seems to feed only those.
        if not self.finite.all() and (derivative == 0 or not math.isfinite(claim)):
            status = "undefined"
        elif (
            math.isnan(claim) and self.finite.all()
        ):  # whatever the function does, NaN is no answer
            status = "wrong"
        index = None
        if len(pushes) == 1 and list(first.weights[:2]) == [1]:
            index = tuple(map(int, np.unravel_index(first.at[0], self.leaves[first.slot].shape)))
            if status == "kink" and not is_between_the_sides(line, exactly=self.alone):
                status = "wrong"
        return Probe(index, claim, derivative, status, pushes, line, at_kink)

    @cached
    def output_noise(self) -> np.ndarray:
        """The round-off in each output."""
        moved = self._spread(self.runner.module, self._outputs, self.outputs)
        return np.where(self.finite, moved + EPSILON * abs(self.outputs), 0.0)

    @cached
    def gradient_noise(self) -> dict[int, np.ndarray]:
        """The round-off in each entry of the gradient."""

        def flat(gradients: dict[int, np.ndarray]) -> np.ndarray:
            return np.concatenate([gradient.ravel() for gradient in gradients.values()])

        exact = flat(self.widened_gradients)
        moved = self._spread(self.adjoint, lambda *a: flat(self._gradients(*a)), exact)
        ends = np.cumsum([gradient.size for gradient in self.gradients.values()])
        return dict(zip(self.gradients, np.split(moved, ends[:-1])))

    def _spread(self, module: Module, compute: Callable[..., Any], exact: np.ndarray) -> np.ndarray:
        """How far some results move when the inputs and every rounding are a little off."""
        spread = np.zeros(exact.shape)
        for seed in range(3):
            moves = []
            for sign in (1, -1):
                rng = np.random.default_rng(seed)
                leaves = list(self.leaves)
                for slot in self.gradients:
                    error = sign * EPSILON * (2 * rng.integers(2, size=leaves[slot].shape) - 1)
                    leaves[slot] = np.asarray(leaves[slot] * (1 + error))
                run = self.runner.prepare(shaken(module, rng, sign), 1)
                try:
                    with np.errstate(all="ignore"):
                        moves.append(abs(compute(run, leaves) - exact))
                except (CompilerError, RecursionError):
                    moves.append(np.full(exact.shape, np.nan))
            # Round-off moves a result either way. A jump that x sits on moves it only one way.
            spread = np.maximum(spread, np.nan_to_num(np.minimum(*moves), posinf=0.0))
        return spread

    def places(self) -> Iterator[tuple[int, str, Tensor]]:
        """For each differentiated tensor: its position among the leaves, its name, its type."""
        slots = slots_of(self.module.interface)
        for part in self.parts:
            own = (x for x in tensors(part.type, None, part.text) if x[1].is_float)
            for place, (name, type_, _) in zip(part.floats, own):
                yield slots[place], name, type_

    def _gradients(
        self, run: Callable[..., Any], leaves: Sequence[np.ndarray]
    ) -> dict[int, np.ndarray]:
        return self.by_slot(run(leaves, *self.seed())[1])

    def by_slot(self, trees: Sequence[Any]) -> dict[int, np.ndarray]:
        """The gradients that an adjoint gives, by the position of their tensors."""
        types = [part.type for part in self.parts]
        found = [x for t, tree in zip(types, trees) for _, k, x in tensors(t, tree) if k.is_float]
        return {slot: np.asarray(x, float) for (slot, _, _), x in zip(self.places(), found)}

    def _outputs(self, run: Callable[..., Any], leaves: Sequence[np.ndarray]) -> np.ndarray:
        outputs = _flat(self.module.interface.result, run(leaves))
        return outputs if outputs.shape == self.outputs.shape else self.outputs * np.nan

    def _rise(self, pushes: Sequence[Push]) -> Callable[[float], float]:
        cotangent = self.cotangent

        def rise(step: float) -> float:
            leaves = list(self.leaves)
            with np.errstate(all="ignore"):
                for push in pushes:
                    leaves[push.slot] = leaves[push.slot].copy()
                    leaves[push.slot].reshape(-1)[push.at] += step * push.weights
                try:
                    outputs = self._outputs(self._run, leaves)
                except (CompilerError, RecursionError):
                    return math.nan
                # Subtracting before summing: an output that did not move then adds no round-off.
                return float(np.where(self.finite, outputs - self.outputs, 0.0) @ cotangent)

        return rise

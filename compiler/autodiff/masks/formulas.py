"""A mask says which entries of a derivative are real. The others are zeros that only fill a place.

    np.where(t, y, 0.1 * y)        y gets the masks `t` and `~t`, and `t | ~t` is ALL

It is a formula in disjunctive normal form, so that most masks cancel when compiling, and it becomes
an array only where it is applied. It broadcasts against its value. A mask that is true too often is
still sound: it may let a NaN through, but it never hides a contribution.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import ops
from ...ir.nodes import Var, leaves_in
from ...ir.op import value
from ...ir.types import Shape
from ...ir.value import Value
from .boxes import Box, box

LONGEST = 12  # conditions in a formula. A longer one is computed, and the result takes its place.


@dataclass(frozen=True)
class Condition:
    """That an array of booleans is true, or that an entry is in a box; or the opposite."""

    on: Var | Box
    holds: bool = True
    covers: frozenset[int] = frozenset()  # axes such that `np.any` over them is all true
    includes: Var | None = None  # the array that this one is, with more entries made true

    @property
    def shape(self) -> Shape:
        return self.on.shape if isinstance(self.on, Box) else self.on.type.shape

    def opposite(self) -> Condition:
        return Condition(self.on, not self.holds)

    def implies(self, other: Condition) -> bool:
        if self.holds != other.holds:
            return False
        if isinstance(self.on, Box) and isinstance(other.on, Box):
            return other.on.contains(self.on) if self.holds else self.on.contains(other.on)
        return self.on is other.on or self.on is other.includes

    def subject(self) -> Value:
        return self.on.as_array() if isinstance(self.on, Box) else Value(self.on)


Term = tuple[Condition, ...]  # all of which hold


@dataclass(frozen=True)
class Mask:
    terms: tuple[Term, ...]  # any of which holds
    # Whether the program chose what to discard, and so may be leaving out data that is not finite.
    # Otherwise, as for the loser of `maximum`, only what it computes is taken to be so.
    strict: bool = field(default=False, compare=False)

    def __or__(self, other: Mask) -> Mask:
        return any_of([*self.terms, *other.terms], self.strict or other.strict)

    def __and__(self, other: Mask) -> Mask:
        terms = (_all_of([*a, *b]) for a in self.terms for b in other.terms)
        return any_of([term for term in terms if term is not None], self.strict or other.strict)

    @property
    def conditions(self) -> Iterator[Condition]:
        return (condition for term in self.terms for condition in term)

    @property
    def is_scalar(self) -> bool:
        return not any(condition.shape for condition in self.conditions)

    def mentions(self, variables: Collection[Any]) -> bool:
        parts = [c.on.cuts if isinstance(c.on, Box) else c.on for c in self.conditions]
        return any(leaf in variables for leaf in leaves_in(parts))

    def mapped(self, change: Callable[[Condition], Mask]) -> Mask:
        """With a mask in place of each condition."""
        terms = (functools.reduce(operator.and_, map(change, term), ALL) for term in self.terms)
        return functools.reduce(operator.or_, terms, NONE).as_strict(self.strict)

    def given(self, fact: Mask) -> Mask:
        """What is left of it where `fact`, a single condition, is known to hold."""
        known = {c.on: c.holds for c in fact.conditions}
        return self.mapped(
            lambda c: where(known[c.on] == c.holds) if c.on in known else Mask(((c,),))
        )

    def as_strict(self, strict: bool = True) -> Mask:
        return self if self == ALL else replace(self, strict=strict)

    def as_array(self) -> Value:
        def one(condition: Condition) -> Value:
            return condition.subject() if condition.holds else np.logical_not(condition.subject())

        if not any(self.terms):
            return value(np.bool_(bool(self.terms)))
        terms = (functools.reduce(operator.and_, map(one, term)) for term in self.terms)
        return functools.reduce(operator.or_, terms)

    def as_test(self) -> tuple[Value, bool]:
        """Booleans, and their value where the mask is true. It saves a `not`."""
        match self.terms:
            case ((condition,),):
                return condition.subject(), condition.holds
        return self.as_array(), True


ALL, NONE = Mask(((),)), Mask(())


def where(test: Value | Box | bool, holds: bool = True, **facts: Any) -> Mask:
    """The mask of one condition."""
    if isinstance(test, Value) and test.constant is not None:
        test = bool(test.constant)
    if isinstance(test, bool):
        return ALL if test == holds else NONE
    on: Any = test if isinstance(test, Box) else test.atom
    return Mask(((Condition(on, holds, **facts),),))


def _all_of(conditions: Iterable[Condition]) -> Term | None:
    """None if they contradict each other."""
    term: list[Condition] = []
    for new in conditions:
        if any(a.implies(b.opposite()) for old in term for a, b in ((old, new), (new, old))):
            return None
        if any(old.implies(new) for old in term):
            continue
        term = [old for old in term if not new.implies(old)]
        for old in term:
            if (hole := _joined(old, new, holds=False)) is not None:
                rest = [c for c in term if c is not old]
                return None if isinstance(hole, bool) else _all_of([*rest, Condition(hole, False)])
        term.append(new)
    return tuple(term)


def _joined(a: Condition, b: Condition, holds: bool) -> Box | bool | None:
    if isinstance(a.on, Box) and isinstance(b.on, Box) and a.holds == b.holds == holds:
        return a.on.joined(b.on)
    return None


def _implies(a: Term, b: Term) -> bool:
    return all(any(x.implies(y) for x in a) for y in b)


def _widened(term: Term, other: Term) -> Term | None:
    """`term` made weaker, by what `other` makes up for: `(t & ~u) | u` is `t | u`."""
    extra = [c for c in other if c not in term]
    if len(extra) != 1:
        return None
    for condition in (c for c in term if c not in other):
        rest = tuple(c for c in term if c is not condition)
        if condition.opposite().implies(extra[0]):
            return rest
        if len(term) == len(other) and (both := _joined(condition, extra[0], True)) is not None:
            return rest if isinstance(both, bool) else (*rest, Condition(both))
    return None


def any_of(terms: Sequence[Term], strict: bool) -> Mask:
    if () in terms:
        return ALL
    done: list[Term] = []
    waiting = list(reversed(terms))
    while waiting:
        new = waiting.pop()
        if any(_implies(new, old) for old in done):
            continue
        done = [old for old in done if not _implies(old, new)]
        for old in done:
            if (wider := _widened(new, old)) is not None:
                waiting.append(wider)
                break
            if (wider := _widened(old, new)) is not None:
                done.remove(old)
                waiting += [new, wider]
                break
        else:
            done.append(new)
    mask = Mask(tuple(done))
    return (where(mask.as_array()) if sum(map(len, done)) > LONGEST else mask).as_strict(strict)


def any_over(mask: Mask, axes: Collection[int]) -> Mask:
    """`np.any` over these axes, which are counted from the end and stay, with size 1."""

    def varying(shape: Shape) -> set[int]:
        return {axis for axis in axes if -axis <= len(shape) and shape[axis] != 1}

    def is_known(condition: Condition) -> bool:
        return isinstance(condition.on, Box) or set() < condition.covers <= set(axes)

    def of_one(condition: Condition) -> Mask:
        along, on = varying(condition.shape), condition.on
        if not along:
            return Mask(((condition,),))
        if not isinstance(on, Box) or not condition.holds:
            return ALL
        return where(box(cut for cut in on.cuts if cut.axis not in along))

    found, rest = NONE, []
    for term in mask.terms:
        along_axes = [c for c in term if varying(c.shape)]
        are_holes = all(isinstance(c.on, Box) and not c.holds for c in along_axes)
        if are_holes or (len(along_axes) == 1 and is_known(along_axes[0])):
            found |= Mask((term,)).mapped(of_one)
        else:
            rest.append(term)
    if rest and found != ALL:
        array = Mask(tuple(rest)).as_array()
        along = tuple(sorted(varying(array.shape)))
        if all(n == 1 or k - array.ndim in along for k, n in enumerate(array.shape)):
            # Whatever is not finite here goes into every entry, so it is no missing data.
            return (found | where(np.any(array))).as_strict(False)
        found |= where(np.any(array, axis=along, keepdims=True))
    return found.as_strict(mask.strict)


def shrunk_to(mask: Mask, shape: Shape, stretched: Shape) -> Mask:
    """The mask of an array of `shape`, from that of its broadcast to `stretched`."""
    if shape == stretched or mask.is_scalar:
        return mask
    axes = [k for k in range(-len(stretched), 0) if -k > len(shape) or shape[k] == 1]

    def without_leading_axes(condition: Condition) -> Mask:
        extra = len(condition.shape) - len(shape)
        if extra <= 0:
            return Mask(((condition,),))
        smaller = ops.reshape(condition.subject(), shape=condition.shape[extra:])
        return where(smaller, condition.holds)

    return any_over(mask, axes).mapped(without_leading_axes)

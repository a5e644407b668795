"""Reading arrays that are not in C order where they lie. `jit` does this between Legalize and Fuse.

    def f(x: f64[n, m]):                     def f(memory: f64[m, n]):
        y = compute((n, m), exp(x[i, j]))        x = compute((n, m), memory[j, i])
        return y                         →       t = compute((m, n), exp(x[j, i]))
                                                 return t         and the caller gets t.T

The array becomes an index map of its memory, which Fuse moves into its readers. A kernel that would
then cross the rows of all that it reads has its axes reversed, and so has its result, as in NumPy.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..ir.builder import Builder, current
from ..ir.module import Module
from ..ir.names import settle_names
from ..ir.nodes import Atom, Binding, Block, Data, Function, Var, leaves_in, type_of
from ..ir.op import constant
from ..ir.pytrees.strides import Strided, strided
from ..ir.structured import barrier
from ..ir.types import Tensor
from ..ir.value import Value
from ..kernels.build import compute, emit_compute, load
from ..kernels.ops import COMPUTE, LOAD, is_kernel
from .access import indices_of, walk
from .fuse.index_maps import inline_index_map
from .fuse.summary import divisions_in, volume

MAX_READERS = 12  # kernels; for more, or for a loop, one copy in C order is the cheaper
SLIGHT = 8  # an array so many times smaller than a kernel, as a border is, has no say in its order


class Memory(Data):
    """The memory of a captured array, wherever that now points."""

    def __init__(self, data: Data, how: Strided) -> None:
        self.data, self.how, self.name, self.external = data, how, data.name, True
        self.axes = how.axes if how.is_transpose else None

    @property
    def array(self) -> np.ndarray:
        x = self.how.arranged(self.data.array)
        if self.axes:
            return x.transpose(self.axes)
        return as_strided(x[self.how.lowest], (self.how.span,), (x.itemsize,))


def strided_constants(module: Module) -> dict[Data, Strided]:
    """The captured arrays that are not in C order."""
    bindings = (each for f in module.functions.values() for each in f.body.walk())
    found = (each.attrs["data"] for each in bindings if each.op is constant)
    return {data: how for data in found if data.external and (how := strided(data.array))}


def read_in_place(module: Module, arguments: Mapping[int, Strided], any_order: bool) -> Module:
    """With `any_order`, a result too may be in Fortran order."""
    main, captured = module.main, strided_constants(module)
    with Builder() as builder:
        reader, params = _Reader(main.body), list(main.params)
        for place, how in arguments.items():
            x = main.params[place]
            params[place] = Var(Tensor(how.memory_shape, x.type.dtype), f"{x.name}_memory")
            reader.define(x, Value(params[place]), how)
        for each in main.body.bindings:
            with builder.at(each.origin):
                if each.op is constant and (data := each.attrs["data"]) in captured:
                    memory = constant(data=Memory(data, captured[data]))
                    reader.define(each.result, memory, captured[data])
                elif reader.is_reshape(each):
                    barrier(*emit_compute(each.attrs["shape"], [None], each.blocks[0]))
                    _as(each.result)
                elif reader.crosses_rows(each):
                    reader.reverse(each)
                else:
                    builder.append(each)
    transposes = reader.transposes if any_order else {}
    results = tuple(transposes.get(x, x) for x in main.body.results)
    body = Block(tuple(params), tuple(builder.bindings), results)
    reversed_ = frozenset(k for k, x in enumerate(main.body.results) if x in transposes)
    return module.replace(
        functions={**module.functions, main.name: settle_names(Function(main.name, body))},
        interface=dataclasses.replace(module.interface, strided=arguments, transposed=reversed_),
    )


def _as(var: Var) -> None:
    """Lets the last binding define `var`."""
    builder = current()
    builder.append(dataclasses.replace(builder.bindings.pop(), results=(var,)))


class _Reader:
    def __init__(self, body: Block) -> None:
        self.strided: set[Atom] = set()  # the arrays that are index maps of other memory
        self.by_columns: set[Atom] = set()  # those whose first axis has the shorter step
        self.transposes: dict[Atom, Atom] = {}  # and the array in C order that is `x.T`, if any
        self.readers: Counter[Var] = Counter()
        for each in body.bindings:
            is_loop = each.blocks and not is_kernel(each)
            self.readers.update(dict.fromkeys(each.uses, MAX_READERS + 1 if is_loop else 1))

    def define(self, x: Var, memory: Value, how: Strided) -> None:
        def element(*at: Value) -> Value:
            if how.is_transpose:
                return load(memory, *(at[axis] for axis in how.axes))
            return load(memory, how.start + sum(i * step for i, step in zip(at, how.steps)))

        made = compute(how.shape, element)
        if self.readers[x] > MAX_READERS:
            barrier(made)
            return _as(x)
        _as(x)
        self.strided.add(x)
        if how.axes[0] > how.axes[-1]:
            self.by_columns.add(x)
        if how.is_transpose and how.axes == sorted(how.axes, reverse=True):
            self.transposes[x] = memory.atom

    def is_reshape(self, kernel: Binding) -> bool:
        """Whether it merges a strided array's axes. Fused, it would divide for each element."""
        if kernel.op is not COMPUTE or not inline_index_map(kernel):
            return False
        loads = (each for each in kernel.blocks[0].bindings if each.op is LOAD)
        return any(
            each.operands[0] in self.strided and sum(map(divisions_in, indices_of(each))) > 1
            for each in loads
        )

    def crosses_rows(self, kernel: Binding) -> bool:
        """Whether each load that moves along two of its axes would rather have them reversed."""
        if kernel.op is not COMPUTE or kernel.has_effect or self.by_columns.isdisjoint(kernel.uses):
            return False
        if any(type_of(x).shape for x in kernel.blocks[0].results) or len(kernel.results) > 1:
            return False
        return set(self._crossings(kernel)) == {True}

    def _crossings(self, kernel: Binding) -> Iterator[bool]:
        own, points = kernel.blocks[0].params, volume(kernel.attrs["shape"])
        for array, *indices in (each.operands for each in walk(kernel) if each.op is LOAD):
            moving = [[own.index(i) for i in leaves_in(index) if i in own] for index in indices]
            axes = [max(found) for found in moving if found]
            is_slight = array not in self.strided and volume(type_of(array).shape) < points / SLIGHT
            if len(set(axes)) > 1 and not is_slight:
                yield (axes[0] < axes[-1]) == (array in self.by_columns)

    def reverse(self, kernel: Binding) -> None:
        (block,), shape, combines = kernel.blocks, kernel.attrs["shape"], kernel.attrs["combine"]
        body = Block(block.params[::-1], block.bindings, block.results)
        (made,) = emit_compute(shape[::-1], combines, body)
        if made.shape:
            compute(shape, lambda *at: load(made, *at[::-1]))
            self.strided.add(kernel.result)
            self.by_columns.add(kernel.result)
            self.transposes[kernel.result] = made.atom
        _as(kernel.result)

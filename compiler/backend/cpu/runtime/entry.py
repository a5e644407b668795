"""The way in from Python.

fit(table, x, w)               whether the arrays are in C order, and of the table's types
empty(shape, dtype)            `np.empty`, for a shape that is an array of int64
enter(state, x, w, n, out)     fills the state's words, runs the program, and gives its status
scalar(words, k, dtype)        the NumPy scalar that lies in word k

All are Python builtins, which check nothing that the wrapper has made sure of.
Arrays are read as NumPy's own macros read them, which its ABI fixes.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from compiler.backend.llvm.builder import (
    F64,
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    pointer,
)
from compiler.ir.types import Tensor, as_dtype

from .state import FIRST_WORD, INTERRUPTED, STATE, WRONG_LAYOUT

# Their addresses are filled in on loading. In the text, they would make it differ in each process.
TYPES = {"type_ndarray": np.ndarray, "type_float": float, "type_int": int}
DECLARATIONS = """
@type_ndarray = global i64 0
@type_float = global i64 0
@type_int = global i64 0
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyBool_FromLong(i64)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare void @Py_IncRef(ptr)
"""
_NUMPY = {"PyArray_Type": 2, "PyArray_Scalar": 60, "PyArray_NewFromDescr": 94}  # in its C API
_ARRAY = {
    "type": I64,  # the last word of every object's header
    "data": PTR,
    "ndim": I32,
    "shape": pointer(I64),
    "strides": pointer(I64),
    "base": PTR,
    "dtype": I64,
    "flags": I32,
}


def _fields(thing: Register) -> Record:
    return Record(_ARRAY, thing.at(object.__basicsize__ - 8))


def _is_a(thing: Register, kind: type) -> Register:
    return _fields(thing)["type"].eq(thing.function.symbol(f"@type_{kind.__name__}", I64).load())


def _is_in_order(array: Register) -> Register:
    in_order_and_aligned = 0x101
    return (_fields(array)["flags"] & in_order_and_aligned).eq(in_order_and_aligned)


def table_of(types: Iterable[Tensor]) -> np.ndarray:
    """For `fit`: each dtype by its address, the number of axes, and their fixed sizes."""
    words: Iterable[Any] = (
        word for x in types for word in (id(as_dtype(x.dtype)), x.ndim, *x.shape)
    )
    return np.array([min(word, 2**63) for word in words], np.uint64)


def _fit() -> LLVMFunction:
    """Python would take longer over these tests than a small program takes to run."""
    f = LLVMFunction("fit", PTR, self=PTR, objects=pointer(PTR), count=I64)
    _, objects, count = f.parameters
    row = f.variable(_fields(objects[0])["data"].to(I64))
    with f.section() as go_on_if:
        with f.loop(1, count) as position:
            thing, wanted = objects[position], row.load()
            go_on_if(_is_a(thing, np.ndarray))
            array = _fields(thing)
            ndim = array["ndim"].cast("sext", I64)
            go_on_if(array["dtype"].eq(wanted[0]) & ndim.eq(wanted[1]) & _is_in_order(thing))
            with f.loop(0, ndim) as axis:
                go_on_if(array["shape"][axis].eq(wanted[axis + 2]))
            row.store(wanted.at(ndim + 2))
        f.ret(f.call(PTR, "@PyBool_FromLong", 1))
    f.ret(f.call(PTR, "@PyBool_FromLong", 0))
    return f


def _numpys(capsule: Register, *names: str) -> list[Register]:
    f = capsule.function
    table = f.call(pointer(PTR), "@PyCapsule_GetPointer", capsule, f.symbol("null"))
    return [table[_NUMPY[name]] for name in names]


def _empty() -> LLVMFunction:
    f = LLVMFunction("empty", PTR, self=PTR, objects=pointer(PTR), count=I64)
    (capsule, objects, _), null = f.parameters, f.symbol("null")
    new, kind = _numpys(capsule, "PyArray_NewFromDescr", "PyArray_Type")
    shape, dtype = _fields(objects[0]), objects[1]
    f.call(VOID, "@Py_IncRef", dtype)  # for the array to own
    ndim, flags = shape["shape"][0].cast("trunc", I32), f.constant(I32, 0)
    f.ret(f.call(PTR, new, kind, dtype, ndim, shape["data"], null, null, flags, null))
    return f


def _scalar() -> LLVMFunction:
    f = LLVMFunction("scalar", PTR, self=PTR, objects=pointer(PTR), count=I64)
    capsule, objects, _ = f.parameters
    position = f.call(I64, "@PyLong_AsUnsignedLongLongMask", objects[1])
    word, (new,) = _fields(objects[0])["data"].at(8 * position), _numpys(capsule, "PyArray_Scalar")
    f.ret(f.call(PTR, new, word, objects[2], f.symbol("null")))
    return f


def _enter() -> LLVMFunction:
    f = LLVMFunction("enter", PTR, self=PTR, objects=pointer(PTR), count=I64)
    _, objects, count = f.parameters
    state = Record(STATE, _fields(objects[0])["data"])
    with f.loop(1, count) as position:
        thing, word = objects[position], state.address.at(position + (FIRST_WORD - 1))
        with f.when(_is_a(thing, np.ndarray)):
            with f.when(~_is_in_order(thing)):
                f.ret(f.call(PTR, "@PyLong_FromLongLong", WRONG_LAYOUT))
            word.to(PTR).store(_fields(thing)["data"])
        with f.when(_is_a(thing, float)):
            word.to(F64).store(f.call(F64, "@PyFloat_AsDouble", thing))
        with f.when(_is_a(thing, int)):
            word.store(f.call(I64, "@PyLong_AsUnsignedLongLongMask", thing))
    state.update(work=0, stop=0, site=0, tape_piece=0, tape_top=0, tape_end=0, tape_origin=0)
    status = f.call(I32, state["program"], state.address)
    with f.when(state["interpreter"].ne(0)):
        f.call(VOID, "@PyEval_RestoreThread", state["interpreter"])
        state["interpreter"] = 0
    with f.when(state["stop"].eq(INTERRUPTED)):
        f.ret(0)  # a signal's handler or an external function has raised an exception
    f.ret(f.call(PTR, "@PyLong_FromLongLong", status.cast("sext", I64)))
    return f


FUNCTIONS = (_fit, _empty, _enter, _scalar)

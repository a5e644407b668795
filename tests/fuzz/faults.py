"""What a failed comparison raises."""

from contextlib import contextmanager

import numpy as np
from fuzz.generate import distance


class Fault(AssertionError):
    """`kind` says where it went wrong and how, and stays the same while a program is shrunk."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}\n{detail}")
        self.kind = kind


@contextmanager
def during(step):
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        frame = error.__traceback__
        while frame.tb_next:
            frame = frame.tb_next
        where = frame.tb_frame.f_code.co_name
        raise Fault(f"{step}: {type(error).__name__} in {where}", error) from error


def leaves(tree):
    return [x for each in tree for x in leaves(each)] if isinstance(tree, tuple | list) else [tree]


def same(step, found, expected, tolerance, where_finite=False):
    for position, (x, y) in enumerate(zip(leaves(found), leaves(expected), strict=True)):
        if where_finite and not np.isfinite(y).all():
            continue
        if not distance(x, y) <= tolerance:
            types = [f"{np.result_type(each)}{list(np.shape(each))}" for each in (x, y)]
            what = "values" if types[0] == types[1] else "types"
            detail = f"result {position}: {types[0]}\n{x}\nexpected {types[1]}\n{y}"
            raise Fault(f"{step}: wrong {what}", detail)

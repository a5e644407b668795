"""Checking a gradient against finite differences, and saying why it is wrong if it is.

    report = check_gradient(loss, w, x)
    report.verdict, report.culprits          "fail", ("scale_grad",)

`delivered` gets the gradient from native code. `survey` chooses the probes, `compare` makes them
and `derivatives` judges each. `blame` tests the rules one by one, `nonfinite` finds where a NaN
came from, and `plain` compares the value with plain Python's. `backward` checks a gradient that
the user wrote.
"""

from .diagnosis import check_gradient
from .plain import differs_from_python
from .report import Report

__all__ = ["Report", "check_gradient", "differs_from_python"]

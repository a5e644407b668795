"""Checking a gradient against finite differences, and saying why it is wrong if it is.

    report = check_gradient(loss, w, x)
    report.verdict, report.culprits          "fail", ("scale_grad",)

`survey` chooses the probes, `compare` makes them and `slopes` judges each. On a failure `blame`
tests the rules one by one, and `nonfinite` finds where a NaN came from.
"""

from .diagnosis import check_gradient
from .report import Report

__all__ = ["Report", "check_gradient"]

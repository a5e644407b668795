"""The distributions of `scipy.stats` that likelihoods and priors are written with.

    gamma.logpdf(x, a, scale=s)   is   (a - 1) * log(z) - z - gammaln(a) - log(s),   with z = x / s

`continuous.py` and `discrete.py` list the formulas, and `families.py` makes SciPy's methods of
them. The front end turns a frozen distribution's call into one of these.
"""

from __future__ import annotations

from types import ModuleType

from compiler.ir.value import implements

from . import continuous, discrete, multivariate, samples


def register(stats: ModuleType) -> None:
    methods = {
        name: family.methods() for name, family in (continuous.FAMILIES | discrete.FAMILIES).items()
    }
    for name, table in (methods | multivariate.METHODS).items():
        for method, staged in table.items():
            implements(getattr(getattr(stats, name), method))(staged)
    for staged in samples.FUNCTIONS:
        implements(getattr(stats, staged.__name__))(staged)

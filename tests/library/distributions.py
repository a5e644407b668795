"""Shape parameters for each family of `scipy.stats`, and the methods that we have for it."""

import inspect

from compiler.library.scipy.stats import continuous, discrete

FAMILIES = continuous.FAMILIES | discrete.FAMILIES
SHAPES = {
    "bernoulli": (0.3,),
    "betabinom": (7, 2.5, 1.5),
    "binom": (7, 0.3),
    "genextreme": (0.15,),
    "genpareto": (-0.15,),
    "geom": (0.3,),
    "hypergeom": (20, 7, 12),
    "loguniform": (0.2, 2.5),
    "nbinom": (2.5, 0.3),
    "randint": (-1, 4),
    "truncnorm": (-0.7, 2.2),
}


def shapes_of(name):
    count = len(inspect.signature(FAMILIES[name].log_density).parameters) - 1
    return SHAPES.get(name, (2.6, 5.3)[:count])


def methods_of(name):
    """Each with the name of its first parameter, if that is a point or a probability."""
    firsts = {
        m: next(iter(f.__signature__.parameters)) for m, f in FAMILIES[name].methods().items()
    }
    return {
        m: first if first in ("x", "k", "q", "confidence") else "" for m, first in firsts.items()
    }

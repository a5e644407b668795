"""What lessons are made of: exercises that check themselves, the digits, and small pictures.

    def slope_of_square(x):
        return 2 * x

    square = Exercise("The slope of x²", slope_of_square, inputs=lambda rng: [rng.normal()])
    square.check(lambda x: x)        # wrong, with a counterexample and a hint

The exercises of the lessons are in `lessons/`, and are written with these same names.
"""

from .charts import gallery, plot, progress, roofline
from .digits import load_digits
from .exercise import Exercise, summary
from .listings import listing

__all__ = [
    "Exercise",
    "gallery",
    "listing",
    "load_digits",
    "plot",
    "progress",
    "roofline",
    "summary",
]

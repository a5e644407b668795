"""What each pass did, and what each binding stands for afterwards."""

from compiler.ir.record import Refusal, Rewrite, Stage
from compiler.lowering.steps.marking import INTERLEAVE_COUNTS, ROW_COUNTS
from compiler.lowering.steps.step import Step
from compiler.pipeline import pass_name
from compiler.rewrite.engine import Rule

from .courses import Course, courses_of
from .forward import ForwardMode
from .lineage import Lineage

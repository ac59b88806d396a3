"""Our own gradient formulas, written once on the interface, for where a framework's are missing or wrong."""

from .._algorithms.linalg import factor_gradients as linalg_factors
from .._algorithms.linalg import solver_gradients as linalg_solvers
from .._transforms.gradient_rule import RULES, gradient_rule, rule, sum_to_shape
from . import elementwise, structural

__all__ = [
    "RULES",
    "elementwise",
    "gradient_rule",
    "linalg_factors",
    "linalg_solvers",
    "rule",
    "structural",
    "sum_to_shape",
]

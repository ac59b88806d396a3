"""Our own gradient formulas, written once on the interface, for where a framework's are missing or wrong."""

from .._algorithms.linalg import factor_gradients as linalg_factors
from .._algorithms.linalg import solver_gradients as linalg_solvers
from .._transforms.gradient_rule import RULES, own_gradient, rule, summed_to
from . import elementwise, structural

__all__ = [
    "RULES",
    "elementwise",
    "linalg_factors",
    "linalg_solvers",
    "own_gradient",
    "rule",
    "structural",
    "summed_to",
]

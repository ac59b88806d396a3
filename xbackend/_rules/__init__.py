"""Our own gradient formulas, written once on the interface, for where a framework's are missing or wrong."""

from . import elementwise, linalg_factors, linalg_solvers, structural
from .table import RULES, own_gradient, rule, summed_to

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

"""The repairs, from the innermost out."""

from .linalg import LINALG

REPAIRS = [*LINALG]

"""Linear algebra."""

from . import factorizations, solvers, vectors

OPS = [*factorizations.OPS, *solvers.OPS, *vectors.OPS]

"""Linear algebra."""

from . import factorizations, general, solvers, vectors

OPS = [*factorizations.OPS, *general.OPS, *solvers.OPS, *vectors.OPS]

"""Checks of values, gradients and batch invariance against a float64 reference, for any xbackend backend."""

from collections.abc import Iterable

from . import _catalog
from ._case import Case
from ._judge import check
from ._own_function import check_gradient, check_invariance

__all__ = ["Case", "cases", "check", "check_gradient", "check_invariance"]


def cases(
    op: str | Iterable[str] | None = None,
    dtype: str | Iterable[str] | None = None,
    check: str | Iterable[str] | None = None,
    workload: str | Iterable[str] | None = None,
    profile: str = "quick",
) -> list[Case]:
    """The suite's cases that match every filter given. No input is made and no framework imported.

    `profile` is "quick" or "full". An unknown name raises ValueError, with the nearest valid ones.
    """
    return _catalog.cases(op, dtype, check, workload, profile)

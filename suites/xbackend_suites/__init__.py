"""Checks of values, gradients and batch invariance against a float64 reference, for any xbackend backend."""

from collections.abc import Iterable

from ._cases import catalog
from ._checks.judge import check
from ._checks.user_function import check_gradient, check_invariance
from ._model.case import Case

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
    return catalog.cases(op, dtype, check, workload, profile)

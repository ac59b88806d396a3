"""Checks of values, gradients and batch invariance against a float64 reference, for any xbackend backend."""

from collections.abc import Iterable
from functools import cache

from . import _released_pickles
from ._audit.auditor import audit
from ._audit.ports import compare
from ._cases import catalog as _catalog
from ._cases.user_ops import cases_of as _cases_of
from ._checks.judge import check
from ._checks.user_function import check_gradient, check_invariance
from ._model.case import Case, as_case
from ._model.user_op import Op

__all__ = ["Case", "Op", "audit", "cases", "check", "check_gradient", "check_invariance", "compare"]

# Cases compare by identity, so each call has one.
_case_for = cache(as_case)
_released_pickles.alias_moved_names()


def cases(
    op: str | Op | Iterable[str | Op] | None = None,
    dtype: str | Iterable[str] | None = None,
    check: str | Iterable[str] | None = None,
    workload: str | Iterable[str] | None = None,
    profile: str = "quick",
) -> list[Case]:
    """The suite's cases that match every filter given. No input is made and no framework imported.

    `profile` is "quick" or "full". An unknown name raises ValueError, with the nearest valid ones.
    An `Op` of your own gets every generator's cases; its reference is tried on each.
    """
    ops = [op] if isinstance(op, str | Op) else list(op or ())
    names = [one for one in ops if not isinstance(one, Op)]
    found = [case for one in dict.fromkeys(ops) if isinstance(one, Op) for case in _cases_of(one)]
    if names or not ops:
        found += map(_case_for, _catalog.calls(names, profile=profile))
    return _catalog.matching(found, dtype, check, workload, profile)

"""Every case of the suite, and selecting among them."""

import difflib
from collections.abc import Collection, Iterable
from functools import cache

from .._generators import generate
from .._model.case import CHECKS, Case
from .._model.dtypes import ALL
from .._ops import declarations
from .regressions import regression_cases
from .transformer import element_by_element
from .workloads import WORKLOADS, workload_cases

__all__ = ["PROFILES", "WORKLOADS", "cases"]

PROFILES = ("quick", "full")

Filter = str | Iterable[str] | None


@cache
def _regressions_and_workloads() -> list[Case]:
    return [*workload_cases(), *regression_cases(), *element_by_element()]


@cache
def _cases_of(op: str) -> list[Case]:
    return [*generate(declarations()[op]), *[case for case in _regressions_and_workloads() if case.op == op]]


def _valid_names(kind: str, wanted: Filter, valid: Collection[str]) -> set[str] | None:
    names = [wanted] if isinstance(wanted, str) else list(wanted or ())
    for name in names:
        if name not in valid:
            nearest = difflib.get_close_matches(str(name), valid, cutoff=0.4) or list(valid)[:12]
            raise ValueError(f"unknown {kind} {name!r}; did you mean {', '.join(nearest)}?")
    return set(names) or None


def cases(
    op: Filter = None,
    dtype: Filter = None,
    check: Filter = None,
    workload: Filter = None,
    profile: str = "quick",
    huge: bool = False,
) -> list[Case]:
    """`huge` adds the cases that need gigabytes."""
    _valid_names("profile", [profile], PROFILES)
    profiles = {"quick", profile, *(["huge"] if huge else [])}
    ops = _valid_names("op", op, declarations())
    dtypes, checks = _valid_names("dtype", dtype, ALL), _valid_names("check", check, CHECKS)
    workloads = _valid_names("workload", workload, WORKLOADS)
    return [
        case
        for name in declarations()
        if ops is None or name in ops
        for case in _cases_of(name)
        if case.profile in profiles
        and (dtypes is None or case.dtype in dtypes)
        and (checks is None or case.check in checks)
        and (workloads is None or case.workload in workloads)
    ]

"""Every case of the suite, and selecting among them."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import TypeVar

from .._generators import generate
from .._model.call import Call
from .._model.dtypes import ALL
from .._model.vocabulary import CHECKS, known
from .._ops import OPS
from .compiled import COMPILED
from .extremes import EXTREMES
from .fuzzed import FUZZED
from .regressions import REGRESSIONS
from .transformer import element_by_element
from .workloads import WORKLOAD_CALLS, WORKLOADS

__all__ = ["PROFILES", "WORKLOADS", "calls", "matching"]

PROFILES = ("quick", "full")

C = TypeVar("C", bound=Call)
Filter = str | Iterable[str] | None

_WRITTEN_OUT = [*WORKLOAD_CALLS, *REGRESSIONS, *EXTREMES, *FUZZED, *COMPILED, *element_by_element()]
known("op", [call.op for call in _WRITTEN_OUT], OPS)


@cache
def _calls_of(op: str) -> list[Call]:
    return [*generate(OPS[op]), *[call for call in _WRITTEN_OUT if call.op == op]]


def _names(kind: str, wanted: Filter, valid: Collection[str]) -> set[str] | None:
    return set(known(kind, [wanted] if isinstance(wanted, str) else wanted or (), valid)) or None


def calls(
    op: Filter = None,
    dtype: Filter = None,
    check: Filter = None,
    workload: Filter = None,
    profile: str = "quick",
    huge: bool = False,
) -> list[Call]:
    """`huge` adds the cases that need gigabytes."""
    ops = _names("op", op, OPS)
    every = [call for name in OPS if ops is None or name in ops for call in _calls_of(name)]
    return matching(every, dtype, check, workload, profile, huge)


def matching(
    calls: Iterable[C], dtype: Filter, check: Filter, workload: Filter, profile: str, huge: bool = False
) -> list[C]:
    known("profile", [profile], PROFILES)
    profiles = {"quick", profile, *(["huge"] if huge else [])}
    dtypes, checks = _names("dtype", dtype, ALL), _names("check", check, CHECKS)
    workloads = _names("workload", workload, WORKLOADS)
    return [
        call
        for call in calls
        if call.profile in profiles
        and (dtypes is None or call.dtype in dtypes)
        and (checks is None or call.check in checks)
        and (workloads is None or call.workload in workloads)
    ]

"""Count a column's results over a set of cases."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._model.vocabulary import SEVERITIES, Severity, Status
from .._results import ACCEPTABLE, STATUSES, Column, is_beyond_device

CaseLine = dict[str, Any]

# The two results of a case, and the prefix of their fields.
SIDES = {"own": "", "adapter": "adapter_"}
SIDE_TITLES = {"own": "Framework's own", "adapter": "Through the adapter"}
# Which status speaks for a mixed group. A silent wrong answer outranks an exception.
WORST_FIRST: tuple[Status, ...] = ("crash", "timeout", "fail", "error", "unsupported", "differs", "pass")
FAULTS = tuple(status for status in STATUSES if status not in ACCEPTABLE)
RIGHT: tuple[Status, ...] = ("pass", "differs")
SHOWN: tuple[Status, ...] = ("pass", "differs", "unsupported", "fail", "error", "crash", "timeout")


class Worst(NamedTuple):
    """What speaks for a group of cases, and how many are like it. Only an own fault has a severity."""

    status: Status
    severity: Severity | None
    cases: int


@dataclass(frozen=True)
class Tally:
    """`repaired` counts the cases that the framework gets wrong or lacks and the adapter gets right.

    `worst` and `judged` leave out the cases that need a dtype which the device lacks, unless all do.
    """

    sides: dict[str, Counter[Status]]
    ran: int
    not_run: int
    repaired: int
    worst: dict[str, Worst | None]
    judged: int

    def faults(self, side: str) -> int:
        return sum(self.sides[side][status] for status in FAULTS)


def results_of(column: Column, case_ids: Iterable[str]) -> list[CaseLine]:
    return [column.cases[case_id] for case_id in case_ids if case_id in column.cases]


def tally(column: Column, case_ids: Collection[str]) -> Tally:
    results = results_of(column, case_ids)
    judged = [case for case in results if case["status"] in FAULTS or not is_beyond_device(case)] or results
    return Tally(
        sides={side: Counter(case[prefix + "status"] for case in results) for side, prefix in SIDES.items()},
        ran=len(results),
        not_run=len(case_ids) - len(results),
        repaired=sum(case["status"] not in RIGHT and case["adapter_status"] in RIGHT for case in results),
        worst={
            "own": _worst(Counter((case["status"], case["severity"]) for case in judged)),
            "adapter": _worst(Counter((case["adapter_status"], None) for case in judged)),
        },
        judged=len(judged),
    )


def _worst(counts: Counter[tuple[Status, Severity | None]]) -> Worst | None:
    kinds = [Worst(status, severity, count) for (status, severity), count in counts.items()]
    order = (*SEVERITIES, None)
    return min(
        kinds, key=lambda kind: (order.index(kind.severity), WORST_FIRST.index(kind.status)), default=None
    )

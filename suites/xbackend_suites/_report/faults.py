"""A column's own faults, grouped by root cause, worst first."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._causes import CAUSES, FAULTS, Cause
from .._causes.symptom import wrong_element
from .._model.vocabulary import SEVERITIES, Severity
from .._results import Column, with_count
from .tally import RIGHT, CaseLine

# Within a severity, the table has the most harmful causes first.
_PLACES = {name: place for place, name in enumerate(CAUSES)}
_SHAPE = re.compile(r"(?<=\w)\[([\d,]{0,60})\]")


@dataclass(frozen=True)
class FaultGroup:
    """The cases of one cause, or those of one op that have none. The first is the smallest of the worst."""

    name: str
    title: str
    cause: Cause | None
    cases: list[CaseLine]

    @property
    def example(self) -> CaseLine:
        return self.cases[0]

    @property
    def severity(self) -> Severity:
        severity: Severity = self.example["severity"]
        return severity

    @property
    def ops(self) -> list[str]:
        return sorted({case["op"] for case in self.cases})

    @property
    def unrepaired(self) -> int:
        return sum(case["adapter_status"] not in RIGHT for case in self.cases)


def fault_groups(column: Column) -> list[FaultGroup]:
    by_name = defaultdict(list)
    for case in column.cases.values():
        if case["status"] in FAULTS:
            by_name[case["cause"] or f"unknown-{case['op']}"].append(case)
    groups = []
    for name, cases in by_name.items():
        cause = CAUSES.get(name)
        # A newer release of the suite may have named a cause that this one lacks.
        title = cause.title if cause else cases[0]["cause"] or f"{cases[0]['op']}: cause unknown"
        groups.append(FaultGroup(name, title, cause, sorted(cases, key=lambda c: (_harm(c), _size(c)))))
    return sorted(groups, key=_order)


def _order(group: FaultGroup) -> tuple[Any, ...]:
    place = _PLACES.get(group.name, len(_PLACES))
    return SEVERITIES.index(group.severity), place, _harm(group.example), group.name


def count_causes(groups: Iterable[FaultGroup]) -> str:
    """Such as "3 serious causes, 1 edge, 0 documented"."""
    counts = Counter(group.severity for group in groups)
    rest = [f"{counts[severity]} {severity}" for severity in SEVERITIES[1:]]
    return ", ".join([with_count(counts["serious"], "serious cause"), *rest])


def _harm(case: CaseLine) -> tuple[Any, ...]:
    """Least for the worst: a wrong number, in silence, in what most programs do."""
    element = wrong_element(case["message"] or "")
    mild = case["status"] not in ("crash", "timeout") and (element is None or element.is_slight)
    rare = "complex" in case["id"] or "jvp" in case["id"] or "vjp-of" in case["id"]
    return SEVERITIES.index(case["severity"]), mild, rare, case["status"] != "fail"


def _size(case: CaseLine) -> tuple[Any, ...]:
    """Least for the smallest of those that are easy to see."""
    element = wrong_element(case["message"] or "")
    faint = element is not None and element.relative_gap < 0.1
    shapes = _SHAPE.findall(case["call"] or "")
    elements = sum(math.prod(int(length) for length in shape.split(",") if length) for shape in shapes)
    return (
        faint,
        case["check"] != "correctness",
        elements,
        case["dtype"] != "float32",
        len(case["id"]),
        case["id"],
    )

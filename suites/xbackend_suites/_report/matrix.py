"""Everything that the reports show, worked out once from the runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._cases.catalog import WORKLOADS
from .._results import Column, ResultsError, Run, merge
from .changes import Diff, diff_columns, release_steps
from .cross import Pair, cross_compare
from .faults import FaultGroup, fault_groups
from .relabel import relabel
from .tally import CaseLine, Tally, tally

APPLE_GPUS = ("torch-mps", "mlx-gpu")
CHECKS = ("correctness", "gradient", "invariance")
DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


class Workload(NamedTuple):
    name: str
    title: str
    description: str
    case_ids: list[str]


@dataclass(frozen=True)
class Matrix:
    """`cases` has every case that any column ran, ordered by op, check, dtype and id."""

    columns: list[Column]
    cases: dict[str, CaseLine]
    totals: list[Tally]
    faults: list[list[FaultGroup]]
    workloads: list[Workload]
    pairs: list[Pair]
    steps: dict[tuple[int, int], Diff]
    benchmarks: list[dict[str, Any]]

    @property
    def absent_apple_gpus(self) -> list[str]:
        on_a_mac = [c.header for c in self.columns if (c.header["platform"] or "").startswith("darwin")]
        ran = {f"{header['framework']}-{header['device']}" for header in on_a_mac}
        return [name for name in APPLE_GPUS if name not in ran]

    def group(self, case_ids: Iterable[str], *fields: str) -> dict[tuple[str, ...], list[str]]:
        groups = defaultdict(list)
        for case_id in case_ids:
            groups[tuple(self.cases[case_id][field] for field in fields)].append(case_id)
        return groups

    def tallies(self, case_ids: list[str]) -> list[Tally]:
        return [tally(column, case_ids) for column in self.columns]

    def values(self, field: str) -> list[str]:
        """The ops, checks or dtypes present, in the order in which reports list them."""
        usual = {"check": CHECKS, "dtype": DTYPES}.get(field, ())
        return sorted({case[field] for case in self.cases.values()}, key=lambda value: _rank(value, usual))


def _rank(value: str, usual: tuple[str, ...]) -> tuple[int, str]:
    return usual.index(value) if value in usual else len(usual), value


def _case_order(case: CaseLine) -> tuple[Any, ...]:
    return case["op"], _rank(case["check"], CHECKS), _rank(case["dtype"], DTYPES), case["id"]


def build_matrix(runs: list[Run], benchmarks: Iterable[dict[str, Any]] = ()) -> Matrix:
    for run in runs:
        if run.header["simulated"]:
            raise ResultsError(
                run.path, "these results are from a simulated device and can't enter a matrix", 1
            )
        relabel(run)
    columns = merge(runs)
    known = {case_id: case for column in columns for case_id, case in column.cases.items()}
    cases = {case["id"]: case for case in sorted(known.values(), key=_case_order)}
    return Matrix(
        columns=columns,
        cases=cases,
        totals=[tally(column, cases) for column in columns],
        faults=list(map(fault_groups, columns)),
        workloads=_workloads(cases),
        pairs=cross_compare(columns, list(cases)),
        steps={(old, new): diff_columns(columns[old], columns[new]) for old, new in release_steps(columns)},
        benchmarks=list(benchmarks),
    )


def _workloads(cases: dict[str, CaseLine]) -> list[Workload]:
    members = defaultdict(list)
    for case_id, case in cases.items():
        if case["workload"]:
            members[case["workload"]].append(case_id)
    workloads = []
    for name in sorted(members, key=lambda name: _rank(name, tuple(WORKLOADS))):
        title, description = WORKLOADS.get(name, (name, ""))
        workloads.append(Workload(name, title, description, members[name]))
    return workloads

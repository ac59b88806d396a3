"""Merge shards, filtered runs and reruns into one column for each backend, release and machine."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .reader import Run
from .text import with_count

# Runs that differ in any of these never share a column.
IDENTITY = (
    "backend",
    "framework",
    "version",
    "device",
    "platform",
    "chip",
    "os_release",
    "suite_version",
    "seed",
    "simulated",
)
# What is added to a name, in this order, until it tells a backend's columns apart.
_QUALIFIERS = {
    "chip": "{}",
    "platform": "{}",
    "os_release": "{}",
    "suite_version": "suite {}",
    "seed": "seed {}",
    "device": "{}",
    "framework": "{}",
}


@dataclass(frozen=True)
class Column:
    """The newest result of each case. `header` is the newest run's; `gaps` says why it is incomplete."""

    name: str
    header: dict[str, Any]
    cases: dict[str, dict[str, Any]]
    runs: list[Run]
    gaps: list[str]

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def key(self) -> str:
        """For links. Unlike the name, it doesn't depend on the other columns."""
        identity = json.dumps([_identity(self.header[field]) for field in IDENTITY]).encode()
        return f"{self.header['backend']} {self.header['version']} {hashlib.sha256(identity).hexdigest()[:6]}"

    @property
    def has_whole_ops(self) -> bool:
        """Whether each op that it has was run with all of a profile's cases."""
        by_op = all((run.header["selection"] or {}).keys() <= {"op"} for run in self.runs)
        return self.complete and (self.scope != "filtered" or by_op)

    @property
    def scope(self) -> str:
        """The widest profile that was run whole, or "filtered" where every run had a filter."""
        whole = {run.header["profile"] or "unknown" for run in self.runs if not run.header["selection"]}
        return "full" if "full" in whole else min(whole, default="filtered")


def merge(runs: Iterable[Run]) -> list[Column]:
    """Columns ordered by backend, then from the oldest release to the newest."""
    groups: dict[tuple[Any, ...], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (_start_time(run), run.path.name)):
        groups[tuple(_identity(run.header[field]) for field in IDENTITY)].append(run)
    ordered = sorted(groups.values(), key=lambda group: _order(group[-1].header))
    headers = [group[-1].header for group in ordered]
    columns = []
    for header, group in zip(headers, ordered, strict=True):
        cases = {case_id: case for run in group for case_id, case in run.cases.items()}
        columns.append(
            Column(_name(header, headers), header, dict(sorted(cases.items())), group, _gaps(group))
        )
    return columns


def _start_time(run: Run) -> datetime:
    """A run with no readable date counts as the oldest."""
    try:
        date = datetime.fromisoformat(run.header["date"] or "")
    except ValueError:
        date = datetime.min
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _identity(value: Any) -> str:
    return "" if value is None or value is False else str(value)


def release_order(version: str) -> tuple[Any, ...]:
    """Sort 0.9 before 0.10, and 2.13.0.dev1 or 2.13.0rc1 before 2.13.0, for any text."""
    numbers, rest = re.fullmatch(r"([0-9.]*)(.*)", version, re.DOTALL).groups()  # type: ignore[union-attr]
    is_final = not re.match(r"-?(dev|a|b|rc)", rest)
    return [int(part) for part in numbers.split(".") if part], is_final, rest


def _order(header: dict[str, Any]) -> tuple[Any, ...]:
    return header["backend"], release_order(header["version"]), [_identity(header[f]) for f in IDENTITY]


def _name(header: dict[str, Any], headers: list[dict[str, Any]]) -> str:
    name = f"{header['backend']} {header['version']}"
    rivals = [other for other in headers if f"{other['backend']} {other['version']}" == name]
    qualifiers = []
    for field, template in _QUALIFIERS.items():
        alike = [other for other in rivals if _identity(other[field]) == _identity(header[field])]
        if len(alike) < len(rivals):
            qualifiers.append(template.format(_identity(header[field]) or "unknown"))
        rivals = alike
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


def _gaps(runs: list[Run]) -> list[str]:
    gaps = []
    jobs: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for run in runs:
        job = json.dumps([run.header["profile"], run.header["selection"] or {}], sort_keys=True)
        jobs[job, (run.header["shard"] or (1, 1))[1]].append(run)
    for (_, total), parts in jobs.items():
        shards: dict[int, list[Run]] = defaultdict(list)
        for run in parts:
            shards[(run.header["shard"] or (1, 1))[0]].append(run)
        if len(shards) < total:
            gaps.append(f"only {len(shards)} of {total} shards are present")
        # A finished attempt covers every case that a cut attempt at the same job lacks.
        cut = [attempts[-1] for attempts in shards.values() if not any(run.complete for run in attempts)]
        gaps += [_describe_cut(run) for run in cut]
    return gaps


def _describe_cut(run: Run) -> str:
    planned = f" of {run.header['planned']:,}" if run.header["planned"] else ""
    return f"{run.path.name} is cut short after {with_count(len(run.cases), 'case')}{planned}"

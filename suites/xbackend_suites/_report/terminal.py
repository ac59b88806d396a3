"""What `matrix` and `diff` print. A file's text is wrapped in `Text`, so rich never reads it as markup."""

from collections import Counter, defaultdict

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._results import Column, plain, with_count
from .changes import KINDS, Change, Diff
from .faults import count_causes
from .matrix import Matrix
from .tally import FAULTS, SIDE_TITLES

MAX_CAUSES = 3
MAX_OPS = 8
MAX_PAIRS = 10
MAX_MESSAGE = 120
_KIND_STYLES = {"broke": "bold red", "fixed": "bold green", "changed": "bold yellow"}


def say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(plain(line), style), soft_wrap=True)


def _number(value: int, style: str = "") -> Text:
    return Text(f"{value:,}", style if value else "dim")


def _table(labels: tuple[str, ...], numbers: tuple[str, ...]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for label in labels:
        table.add_column(label, overflow="fold")
    for label in numbers:
        table.add_column(label, justify="right", no_wrap=True)
    return table


def _say_gaps(console: Console, column: Column) -> None:
    for gap in column.gaps:
        say(console, f"{column.name} is incomplete: {gap}.", "yellow")


def print_summary(console: Console, matrix: Matrix) -> None:
    table = _table(("backend", "result"), ("pass", "differs", "unsupported", "faults", "not run"))
    for column, total in zip(matrix.columns, matrix.totals, strict=True):
        for side, counts in total.sides.items():
            table.add_row(
                Text(plain(column.name) if side == "own" else "", "bold"),
                side,
                _number(counts["pass"], "green"),
                _number(counts["differs"]),
                _number(counts["unsupported"]),
                _number(total.faults(side), "bold red"),
                _number(total.not_run),
            )
    console.print(table)
    say(console, "own: the bare framework. faults: fail, error, crash or timeout.", "dim")
    for column, groups in zip(matrix.columns, matrix.faults, strict=True):
        _say_gaps(console, column)
        if groups:
            say(console, f"{column.name}: its own faults have {count_causes(groups)}.")
        for group in [group for group in groups if group.severity == "serious"][:MAX_CAUSES]:
            say(console, f"  {group.title}", "dim")
        if ops := Counter(case["op"] for case in column.cases.values() if case["adapter_status"] in FAULTS):
            names = ", ".join(op for op, _ in ops.most_common(MAX_OPS))
            rest = f" and {with_count(len(ops) - MAX_OPS, 'more op')}" if len(ops) > MAX_OPS else ""
            say(console, f"{column.name}: faults through the adapter in {names}{rest}.", "bold red")
    _print_pairs(console, matrix)


def _print_pairs(console: Console, matrix: Matrix) -> None:
    table = _table(("outputs of", "result"), ("same bits", "agree", "both wrong", "disagree"))
    compared = [pair for pair in matrix.pairs if pair.refusal is None]
    for pair in compared[:MAX_PAIRS]:
        names = matrix.columns[pair.left].name, "vs " + matrix.columns[pair.right].name
        for name, (side, verdicts) in zip(names, pair.sides.items(), strict=True):
            counts = verdicts.counts() - Counter(verdicts.by_case[case_id] for case_id in verdicts.both_wrong)
            numbers = (
                _number(counts["same bits"]),
                _number(counts["agree"]),
                _number(len(verdicts.both_wrong), "red"),
                _number(counts["disagree"], "red"),
            )
            table.add_row(Text(plain(name)), side, *numbers)
    if compared:
        console.print(table)
    if len(compared) > MAX_PAIRS:
        say(console, f"matrix.md has all {len(compared)} pairs.", "dim")
    for reason, count in Counter(pair.refusal for pair in matrix.pairs if pair.refusal).items():
        say(console, f"{with_count(count, 'pair')} not compared: {reason}.", "yellow")


def print_diff(console: Console, diff: Diff, sides: list[str], *, every_case: bool) -> None:
    say(console, f"{diff.old.name} → {diff.new.name}: {with_count(diff.shared, 'case')} in both", "bold")
    if diff.caveat:
        say(console, f"Their inputs may differ: {diff.caveat}.", "yellow")
    for column, role in ((diff.old, "old"), (diff.new, "new")):
        _say_gaps(console, column)
        if alone := len(column.cases) - diff.shared:
            say(console, f"{with_count(alone, 'case')} ran only in the {role} results.", "yellow")
    for side in sides:
        totals = ", ".join(f"{len(diff.of(side, kind)):,} {kind}" for kind in KINDS)
        console.print()
        say(console, f"{SIDE_TITLES[side]}: {totals}", "bold")
        for kind in KINDS:
            _print_changes(console, diff.of(side, kind), every_case=every_case)
    console.print()


def _print_changes(console: Console, changes: list[Change], *, every_case: bool) -> None:
    # A long list shows three cases of each op and pair of statuses.
    shown = None if every_case or len(changes) <= 50 else 3
    alike = defaultdict(list)
    for change in changes:
        alike[change.op, change.old, change.new].append(change)
    for group in alike.values():
        for change in group[:shown]:
            line = Text.assemble(
                (f"  {change.kind:8}", _KIND_STYLES[change.kind]),
                plain(f"{change.case_id}  {change.old} → {change.new}"),
                (f"  {plain(change.message, MAX_MESSAGE)}" if change.message else "", "dim"),
            )
            console.print(line, soft_wrap=True)
        if shown and len(group) > shown:
            say(console, f"{'':10}and {len(group) - shown} more of {group[0].op} (--all lists them)", "dim")

"""matrix.md, and its short form. Every text from a result file goes through `markdown`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from .._model.vocabulary import SEVERITIES
from .._results import Column, markdown, markdown_table, with_count
from .._results.bench_table import render_table
from .changes import KINDS
from .cross import SUPPORTS, Pair
from .faults import FaultGroup
from .matrix import Matrix
from .tally import FAULTS, SHOWN, SIDE_TITLES, SIDES, CaseLine, Tally, results_of

MAX_MESSAGE = 160
MAX_EXAMPLES = 15
MAX_OPS = 25

_SEVERITY_LEGEND = (
    "The frameworks' own faults, counted by cause. *serious*: on input that real programs meet. *edge*: at "
    "the extremes, or on input that should be refused. *documented*: the framework's docs state it, or call "
    "it undefined. An op's faults with no known cause count as one. Causes and severities are model-labelled."
)
_ERROR_LEGEND = (
    "*error* is the worst element's distance from the reference, in roundings. Up to *bound* passes."
)
_LEGEND = """\
A cell reads *the framework's own result* → *the result through the adapter*. It gives the worst status, \
and how many of the cases have it where not all do. A serious fault is in bold; a lesser one has its \
severity beside it. Cases that need a dtype which the device lacks count only in a cell that has no others.

| status | meaning |
| --- | --- |
| ✓ | pass: right, judged against a float64 reference |
| differs | right, but the bits depend on the batch, or the framework documents another convention |
| unsupported | the framework has no such kernel, or the device no such dtype |
| **fail** | a wrong answer |
| **error**, **crash**, **timeout** | an exception; the process died; no answer |
| *not run* | no result, which says nothing about the framework |"""


def render_markdown(matrix: Matrix) -> str:
    return _document(
        ["# Compatibility matrix"],
        _causes(matrix, listed=SEVERITIES),
        _summary(matrix),
        _open_faults(matrix),
        _workload_overview(matrix),
        _workload_sections(matrix),
        _cross_comparison(matrix, by_op=True),
        _changes(matrix),
        _ops_with_faults(matrix),
        _checks(matrix),
        (render_table(table, level=2) for table in matrix.benchmarks),
    )


def render_short(matrix: Matrix) -> str:
    """A page or two: no table has a row for each op."""
    return _document(
        ["# Compatibility", "Generated from result files by `xbackend matrix PATH... --short FILE`."],
        _causes(matrix, listed=()),
        _summary(matrix),
        _open_faults(matrix),
        _workload_overview(matrix),
        _ops_with_faults(matrix),
        _cross_comparison(matrix, by_op=False),
        _changes(matrix),
    )


def _document(*sections: Iterable[str]) -> str:
    return "\n\n".join(block for section in sections for block in section if block) + "\n"


def _name(column: Column) -> str:
    return markdown(column.name) + ("" if column.complete else " (incomplete)")


def _count(number: int, *, bold: bool = False) -> str:
    return f"**{number:,}**" if number and bold else f"{number:,}"


def _causes(matrix: Matrix, listed: tuple[str, ...]) -> Iterator[str]:
    if not matrix.columns:
        return
    yield "## Faults by root cause"
    yield _SEVERITY_LEGEND
    rows = []
    for column, groups in zip(matrix.columns, matrix.faults, strict=True):
        counts, unknown = (
            Counter(group.severity for group in groups),
            sum(not group.cause for group in groups),
        )
        numbers = [_count(counts[severity], bold=severity == "serious") for severity in SEVERITIES]
        rows.append([_name(column), _cases_run(column), *numbers, _count(unknown)])
    yield markdown_table(["backend", "cases run", *SEVERITIES, "of these, unknown"], rows, numeric_from=2)
    yield _apple_note(matrix)
    for column, groups in zip(matrix.columns, matrix.faults, strict=True):
        if shown := [_cause_row(group) for group in groups if group.severity in listed]:
            yield f"### {_name(column)}"
            yield markdown_table(["severity", "fault", "cases", "smallest case", "what came out"], shown)


def _cause_row(group: FaultGroup) -> list[str]:
    example = group.example
    outcome = markdown(example["message"] or example["status"], MAX_MESSAGE)
    return [group.severity, markdown(group.title), _count(len(group.cases)), markdown(example["id"]), outcome]


def _cases_run(column: Column) -> str:
    return f"{len(column.cases):,} ({markdown(column.scope)})"


def _apple_note(matrix: Matrix) -> str:
    absent = " and ".join(matrix.absent_apple_gpus)
    return absent and f"**Not run on Apple GPUs**: there are no results for {absent}, which is not a pass."


def _summary(matrix: Matrix) -> Iterator[str]:
    yield "## Summary"
    yield f"{with_count(len(matrix.cases), 'case')} of {with_count(len(matrix.values('op')), 'op')}."
    rows = []
    for column, total in zip(matrix.columns, matrix.totals, strict=True):
        for side, counts in total.sides.items():
            numbers = [_count(counts[status], bold=status in FAULTS) for status in SHOWN]
            rows.append([_name(column) if side == "own" else "", side, *numbers, _count(total.not_run)])
    yield markdown_table(["backend", "result", *SHOWN, "not run"], rows, numeric_from=2)
    yield "*own* is the bare framework (`+raw`). *adapter* is what a user of the library gets."
    fields = ("device", "platform", "chip", "os_release", "date", "suite_version", "seed")
    yield markdown_table(
        ["backend", "cases", "device", "platform", "chip", "OS", "date", "suite", "seed"],
        (
            [_name(column), _cases_run(column)]
            + ["" if column.header[field] is None else markdown(column.header[field]) for field in fields]
            for column in matrix.columns
        ),
    )
    yield "\n".join(
        f"- **Incomplete**, {markdown(column.name)}: {markdown(gap)}."
        for column in matrix.columns
        for gap in column.gaps
    )
    yield _LEGEND


def _status(tally: Tally, side: str) -> str:
    worst = tally.worst[side]
    if worst is None or worst.status == "pass":
        return "✓"
    word: str = worst.status
    if worst.status in FAULTS:
        word = f"**{word}**" if worst.severity in ("serious", None) else f"{word} ({worst.severity})"
    return word if worst.cases == tally.judged else f"{word} {worst.cases}/{tally.judged}"


def _cell(tally: Tally) -> str:
    if not tally.ran:
        return "*not run*"
    remainder = f" (*{tally.not_run} not run*)" if tally.not_run else ""
    return f"{_status(tally, 'own')} → {_status(tally, 'adapter')}{remainder}"


def _grid(matrix: Matrix, case_ids: Iterable[str], *fields: str) -> str:
    """A row for each value of `fields` and each set of dtypes that fare alike in every column."""
    rows = []
    for labels, members in matrix.group(case_ids, *fields).items():
        by_dtype = matrix.group(members, "dtype")
        alike = defaultdict(list)
        for (dtype,), of_dtype in by_dtype.items():
            tallies = matrix.tallies(of_dtype)
            worsts = tuple(worst and worst[:2] for tally in tallies for worst in tally.worst.values())
            alike[worsts].append(dtype)
        for dtypes in alike.values():
            cells = map(_cell, matrix.tallies([case_id for dtype in dtypes for case_id in by_dtype[dtype,]]))
            rows.append([*map(markdown, labels), markdown(", ".join(dtypes)), *cells])
    return markdown_table([*fields, "dtype", *map(_name, matrix.columns)], rows)


def _evidence(case: CaseLine, prefix: str) -> str:
    error, bound = case[prefix + "error"], case["bound"]
    size = "" if error is None else f"{float(error):.3g}"
    return size if not size or bound is None else f"{size} / {float(bound):.3g}"


def _examples(matrix: Matrix, case_ids: Iterable[str], side: str, statuses: tuple[str, ...]) -> Iterator[str]:
    """A table with the first case of each column, op, check and status."""
    prefix = SIDES[side]
    rows, left_out = [], 0
    for column in matrix.columns:
        kinds = defaultdict(list)
        for case in results_of(column, case_ids):
            if case[prefix + "status"] in statuses:
                kinds[case["op"], case["check"], case[prefix + "status"]].append(case)
        left_out += max(0, len(kinds) - MAX_EXAMPLES)
        for first, *others in list(kinds.values())[:MAX_EXAMPLES]:
            rows.append(
                [
                    _name(column),
                    markdown(first["id"]) + (f" and {len(others)} more" if others else ""),
                    f"{first['status']} → {first['adapter_status']}",
                    _evidence(first, prefix),
                    markdown(first[prefix + "message"] or "", MAX_MESSAGE),
                ]
            )
    if rows:
        header = ["backend", "case", "own → adapter", "error / bound", "message"]
        yield markdown_table(header, rows)
        yield _ERROR_LEGEND
    if left_out:
        yield f"index.html and matrix.json have {with_count(left_out, 'further kind')}."


def _open_faults(matrix: Matrix) -> Iterator[str]:
    yield "## Faults that reach the library's user"
    if not any(total.faults("adapter") for total in matrix.totals):
        yield "None: no case that ran ends in fail, error, crash or timeout through an adapter."
    yield from _examples(matrix, matrix.cases, "adapter", FAULTS)


def _workload_overview(matrix: Matrix) -> Iterator[str]:
    if matrix.workloads:
        yield "## Workloads"
        yield markdown_table(
            ["workload", *map(_name, matrix.columns)],
            ([markdown(load.title), *map(_cell, matrix.tallies(load.case_ids))] for load in matrix.workloads),
        )


def _workload_sections(matrix: Matrix) -> Iterator[str]:
    for workload in matrix.workloads:
        yield f"### {markdown(workload.title)}"
        yield f"{markdown(workload.description)} Select it with --workload {markdown(workload.name)}.".strip()
        yield _grid(matrix, workload.case_ids, "op", "check")
        yield from _examples(matrix, workload.case_ids, "own", (*FAULTS, "differs"))


def _ops(ops: Iterable[str], limit: int | None = MAX_OPS) -> str:
    counts = Counter(ops)
    listed = [f"{markdown(op)} ({count})" for op, count in sorted(counts.most_common(limit))]
    rest = len(counts) - len(listed)
    return ", ".join(listed) + (f" and {with_count(rest, 'more op')}" if rest else "")


def _ops_with_faults(matrix: Matrix) -> Iterator[str]:
    yield "## The frameworks' own faults"
    yield "Ops with a fail, error, crash or timeout under `+raw`, and the number of such cases."
    rows = []
    for column in matrix.columns:
        faulty = [case for case in column.cases.values() if case["status"] in FAULTS]
        for check in matrix.values("check"):
            if ops := _ops((case["op"] for case in faulty if case["check"] == check), limit=None):
                rows.append([_name(column), markdown(check), ops])
    yield markdown_table(["backend", "check", "ops"], rows) if rows else "None among the cases that ran."


def _checks(matrix: Matrix) -> Iterator[str]:
    by_check = matrix.group(matrix.cases, "check")
    for check in matrix.values("check"):
        yield f"## {markdown(check.capitalize())}"
        yield _grid(matrix, by_check[check,], "op")


def _support_labels(matrix: Matrix, pair: Pair) -> dict[str, str]:
    names = markdown(matrix.columns[pair.left].name), markdown(matrix.columns[pair.right].name)
    return dict(zip(SUPPORTS, (*names, "both", "neither"), strict=True))


def _pair_name(matrix: Matrix, pair: Pair) -> str:
    return f"{_name(matrix.columns[pair.left])} vs {_name(matrix.columns[pair.right])}"


def _cross_comparison(matrix: Matrix, *, by_op: bool) -> Iterator[str]:
    yield "## Cross-comparison"
    if not matrix.pairs:
        yield "This needs the results of two backends, releases or machines."
        return
    yield (
        "The outputs of two backends for the same inputs. *no output*: a side raised, or kept no readable "
        "output. Where they disagree, the last column counts the cases by the side that passes its check."
    )
    compared = [pair for pair in matrix.pairs if pair.refusal is None]
    rows = []
    for pair in compared:
        for side, verdicts in pair.sides.items():
            counts, supported = verdicts.counts(), Counter(verdicts.supports.values())
            wrong = Counter(verdicts.by_case[case_id] for case_id in verdicts.both_wrong)
            numbers = [
                _count(counts[verdict]) + f" ({wrong[verdict]:,} both wrong)" * bool(wrong[verdict])
                for verdict in ("same bits", "agree", "disagree")
            ]
            numbers.append(_count(counts["no output"] + counts["unreadable"]))
            labels = _support_labels(matrix, pair)
            support = "; ".join(f"{labels[key]}: {supported[key]:,}" for key in SUPPORTS if supported[key])
            rows.append([_pair_name(matrix, pair) if side == "own" else "", side, *numbers, support])
    if rows:
        header = ["pair", "result", "same bits", "agree", "disagree", "no output", "the reference supports"]
        yield markdown_table(header, rows)
    yield "\n".join(
        f"- **Not compared**, {_pair_name(matrix, pair)}: {markdown(pair.refusal)}."
        for pair in matrix.pairs
        if pair.refusal
    )
    for pair in compared if by_op else ():
        yield from _disagreements(matrix, pair)


def _disagreements(matrix: Matrix, pair: Pair) -> Iterator[str]:
    rows = []
    for side, verdicts in pair.sides.items():
        for key, label in _support_labels(matrix, pair).items():
            case_ids = [case_id for case_id, supported in verdicts.supports.items() if supported == key]
            if case_ids:
                rows.append([side, label, _ops(matrix.cases[case_id]["op"] for case_id in case_ids)])
    if rows:
        yield f"### {_pair_name(matrix, pair)}"
        yield markdown_table(["result", "the reference supports", "ops that disagree (cases)"], rows)


def _changes(matrix: Matrix) -> Iterator[str]:
    if matrix.steps:
        yield "## Between releases"
    for diff in matrix.steps.values():
        yield f"### {_name(diff.old)} → {_name(diff.new)}"
        caveat = f" **Their inputs may differ**: {markdown(diff.caveat)}." if diff.caveat else ""
        yield f"Both ran {with_count(diff.shared, 'case')}.{caveat}"
        rows = [
            [SIDE_TITLES[side], kind, _count(len(changes)), _ops(change.op for change in changes)]
            for side in SIDES
            for kind in KINDS
            if (changes := diff.of(side, kind))
        ]
        yield markdown_table(["result", "change", "cases", "ops"], rows) if rows else "No status changed."

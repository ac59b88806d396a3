"""Write docs/known-faults.md and the README's excerpt: python tools/known_faults.py results"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from xbackend_suites import _results
from xbackend_suites._causes import CAUSES
from xbackend_suites._causes.symptom import wrong_element
from xbackend_suites._model.vocabulary import SEVERITIES
from xbackend_suites._report.faults import FaultGroup
from xbackend_suites._report.matrix import Matrix, build_matrix
from xbackend_suites._report.tally import FAULTS, CaseLine
from xbackend_suites._results import Column, markdown, markdown_table
from xbackend_suites._results.columns import release_order

_FRAMEWORKS = {"torch": "PyTorch", "mlx": "MLX", "paddle": "Paddle"}
_IN_THE_README = 2
_EXCERPT = re.compile(r"(?<=<!-- tools/known_faults.py -->\n).*(?=<!-- end -->)", re.DOTALL)
_HEAD = """\
# Known faults of the frameworks

What each framework gets wrong on its own, by root cause. The causes and
[severities](results.md#causes-and-severities) are model-labelled, from the suite's results and the
frameworks' docs. Missing kernels and other conventions are no faults: the [matrix](compatibility.md) has
those. Faults reported on Apple GPUs, which could not be run, are in [Apple GPUs](apple.md).

Each cause has the smallest of its worst cases. `xbackend repro -b NAME CASE > fault.py` writes a script for
it that needs only the framework and NumPy, unless the case takes a tensor from a second framework.
`tools/known_faults.py` generates this page from these runs:"""

Sighting = tuple[Column, FaultGroup]


def _code(text: str) -> str:
    return "`" + _results.plain(text, 160).replace("`", "'").replace("|", "\\|") + "`"


def _call(case: CaseLine) -> str:
    derivative = re.search(r"(vjp-of-vjp|jvp-of-jvp|jvp)$", case["id"])
    lead = f"{derivative[1].replace('-', ' ') if derivative else 'gradient'} of "
    return lead * (case["check"] == "gradient") + _code(case["call"] or case["id"])


def _outcome(case: CaseLine) -> str:
    if element := wrong_element(case["message"] or ""):
        return f"{element.got}, not {element.expected}" + (f", at {element.at}" if element.at else "")
    brief = re.split(r"; it last printed|\[Hint| \(at ", case["message"] or case["status"])[0]
    return markdown(brief.strip(), 110)


def _row(sightings: list[Sighting]) -> list[str]:
    _, group = sightings[0]
    title, cause = markdown(group.title), group.cause
    if cause and cause.upstream:
        title += f" ([upstream]({cause.upstream}))"
    if cause and cause.documented:
        extent = "Documented" if group.severity == "documented" else "Partly documented"
        title += f". *{extent}* in {markdown(cause.documented)}"
    repair = markdown(cause.repair) if cause else ""
    if unrepaired := sum(group.unrepaired for _, group in sightings):
        repair += f" **Not right in {unrepaired} of the cases.**"
    seen = ", ".join(
        f"{column.header['device']} {markdown(column.header['version'])}" for column, _ in sightings
    )
    example = f"{_call(group.example)}: {_outcome(group.example)}<br>{_code(group.example['id'])}"
    return [title, example, repair.strip(), seen]


def _newest_first(matrix: Matrix, framework: str) -> list[tuple[Column, list[FaultGroup]]]:
    """CPUs before GPUs."""
    own = [
        (column, groups)
        for column, groups in zip(matrix.columns, matrix.faults, strict=True)
        if column.header["backend"] == f"{framework}-{column.header['device']}"
    ]
    own.sort(key=lambda pair: release_order(pair[0].header["version"]), reverse=True)
    return sorted(own, key=lambda pair: pair[0].header["device"] != "cpu")


def _sections(matrix: Matrix, framework: str) -> Iterator[str]:
    by_name: dict[str, list[Sighting]] = defaultdict(list)
    devices = set()
    for column, groups in _newest_first(matrix, framework):
        is_newest = column.header["device"] not in devices
        devices.add(column.header["device"])
        for group in groups:
            if group.cause or is_newest:
                by_name[group.name].append((column, group))
    for sightings in by_name.values():
        sightings.sort(key=lambda sighting: SEVERITIES.index(sighting[1].severity))
    for severity in SEVERITIES:
        if rows := [_row(seen) for seen in by_name.values() if seen[0][1].severity == severity]:
            yield f"## {_FRAMEWORKS[framework]}: {severity}"
            yield markdown_table(["fault", "smallest example", "the adapter", "seen on"], rows)
    unseen = [cause for name, cause in CAUSES.items() if name.startswith(framework) and name not in by_name]
    if unseen:
        yield f"## {_FRAMEWORKS[framework]}: seen only on other processors or releases"
        yield markdown_table(
            ["fault", "the adapter"], [[markdown(x.title), markdown(x.repair)] for x in unseen]
        )


def page(matrix: Matrix) -> str:
    runs = [
        f"- {markdown(column.name)} on {markdown(column.header['chip'])}: {len(column.cases):,} cases"
        for framework in _FRAMEWORKS
        for column, _ in _newest_first(matrix, framework)
    ]
    sections = [block for framework in _FRAMEWORKS for block in _sections(matrix, framework)]
    return "\n\n".join([_HEAD, "\n".join(runs), *sections]) + "\n"


def excerpt(matrix: Matrix) -> str:
    counts, rows, wrong = [], [], 0
    for framework, title in _FRAMEWORKS.items():
        for column, groups in _newest_first(matrix, framework)[:1]:
            name = f"{title} {column.header['version'].partition('+')[0]}"
            serious = [group for group in groups if group.severity == "serious"]
            counts.append(f"**{len(serious)}** in {name}")
            wrong += sum(case["adapter_status"] in FAULTS for case in column.cases.values())
            rows += [
                [name, markdown(group.title), f"{_call(group.example)}: {_outcome(group.example)}"]
                for group in serious[:_IN_THE_README]
            ]
    headline = (
        f"On Linux CPUs, {len(matrix.cases):,} cases of {len(matrix.values('op'))} ops find serious faults. "
        f"Counted by [root cause](docs/known-faults.md), there are\n{', '.join(counts)}. "
        f"The adapters get {wrong or 'none'} of the cases wrong.\n"
        "Causes and severities are model-labelled. Among the worst:"
    )
    return f"{headline}\n\n{markdown_table(['framework', 'fault', 'example'], rows)}\n"


def main(
    paths: Annotated[list[Path], typer.Argument(help="Result files, or folders of them.")],
    root: Annotated[Path, typer.Option(help="The folder that has README.md and docs/.")] = Path(),
) -> None:
    matrix, readme = build_matrix(_results.load_all(paths)), root / "README.md"
    (root / "docs/known-faults.md").write_text(page(matrix), "utf-8")
    readme.write_text(_EXCERPT.sub(lambda _: excerpt(matrix), readme.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    typer.run(main)

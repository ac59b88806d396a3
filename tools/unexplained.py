"""List the frameworks' faults in result files that have no cause: python tools/unexplained.py results

Exits 1 if there are any. The causes are today's, whatever the files say.
"""

from pathlib import Path
from typing import Annotated

import typer

from xbackend_suites import _results
from xbackend_suites._causes import FAULTS
from xbackend_suites._report.relabel import relabel


def main(
    paths: Annotated[list[Path], typer.Argument(help="Result files, or folders of them.")],
    every: Annotated[bool, typer.Option("--all", help="List the others too, to check their causes.")] = False,
) -> None:
    runs = _results.load_all(paths)
    for run in runs:
        for line in run.cases.values():
            line["cause"] = None
        relabel(run)
    unexplained = 0
    for column in _results.merge(runs):
        faults = [line for line in column.cases.values() if line["status"] in FAULTS]
        unknown = [line for line in faults if not line["cause"]]
        print(_results.plain(f"# {column.name}: {len(unknown)} of {len(faults)} faults have no cause"))
        for line in sorted(faults if every else unknown, key=lambda line: line["cause"] or ""):
            words = [line["cause"] or "?", line["severity"], line["id"], line["status"], line["message"]]
            print(_results.plain(" ".join(filter(None, words)), 240))
        unexplained += len(unknown)
    raise typer.Exit(1 if unexplained else 0)


if __name__ == "__main__":
    typer.run(main)

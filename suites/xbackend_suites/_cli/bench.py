"""`xbackend bench` and its commands."""

import json
import re
import zlib
from pathlib import Path
from typing import Annotated, Any

import typer

from .._bench import invariant as invariant_bench
from .._bench import linalg as linalg_bench
from .._bench import model as model_bench
from .._bench import ops as ops_bench
from .._bench import overhead as overhead_bench
from .._results import plain
from .._results.bench_table import render_table
from .._results.writing import make_folder, write_report

app = typer.Typer(help="Side-by-side timings, as Markdown and JSON.", no_args_is_help=True)


def _output_folder(folder: Path) -> Path:
    make_folder(folder)  # A bad folder is better found before minutes of timing than after.
    return folder


Backends = Annotated[
    list[str] | None,
    typer.Option(
        "--backend",
        "-b",
        metavar="NAME",
        help="A backend or module:attribute. Repeats; all available by default.",
    ),
]
Repeats = Annotated[int, typer.Option(metavar="N", help="Keep the best of this many timings.")]
TimeLimit = Annotated[
    float, typer.Option(metavar="S", help="Give up on a slower call; a cell repeats for a third of this.")
]
Out = Annotated[
    Path, typer.Option(metavar="DIR", callback=_output_folder, help="Where the table's two files go.")
]
Quick = Annotated[bool, typer.Option("--quick", help="Small sizes, to see that everything works.")]
Ops = Annotated[list[str] | None, typer.Option("--op", metavar="OP", help="Only this op's rows. Repeats.")]
Dtypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="DTYPE", help="Repeats; float32 and bfloat16 by default."),
]
RESULTS = Path("results")


def _publish(table: dict[str, Any], out: Path) -> None:
    """Write the table as JSON and Markdown, and print it. Exits 1 if a cell was wrong, raised or crashed."""
    # The name tells machines, releases and selections apart, so a rerun replaces only its own kind.
    kind = json.dumps([table["chip"], table["backends"], [row["label"] for row in table["rows"]]])
    backends = "_".join(re.sub(r"[^\w+-]+", "-", backend["name"]) for backend in table["backends"])[:100]
    stem = f"bench-{table['name']}_{backends}_{zlib.crc32(kind.encode()):08x}"
    text = render_table(table) + "\n"
    write_report(out / f"{stem}.json", json.dumps(table, indent=1) + "\n")
    write_report(out / f"{stem}.md", text)
    typer.echo(text)
    typer.echo(plain(f"Wrote {out / stem}.md and .json"), err=True)
    if any(cell["outcome"] in ("wrong", "error", "crash") for row in table["rows"] for cell in row["cells"]):
        raise typer.Exit(1)


@app.command()
def linalg(
    backends: Backends = None,
    quick: Quick = False,
    transfer_ab: Annotated[
        bool, typer.Option("--transfer-ab", help="Tensors used in place against copied to the host and back.")
    ] = False,
    ops: Ops = None,
    repeats: Repeats = 5,
    time_limit: TimeLimit = 40.0,
    out: Out = RESULTS,
) -> None:
    """Time qr, svd and eigh side by side, each result checked first."""
    _publish(
        linalg_bench.measure(
            backends, ops, transfer_ab=transfer_ab, quick=quick, repeats=repeats, time_limit=time_limit
        ),
        out,
    )


@app.command()
def overhead(
    backends: Backends = None,
    quick: Quick = False,
    repeats: Repeats = 40,
    time_limit: TimeLimit = 30.0,
    out: Out = RESULTS,
) -> None:
    """Time tiny ops and a training step through the library and on the bare framework."""
    _publish(overhead_bench.measure(backends, quick=quick, repeats=repeats, time_limit=time_limit), out)


@app.command()
def invariant(
    backends: Backends = None,
    quick: Quick = False,
    repeats: Repeats = 10,
    time_limit: TimeLimit = 60.0,
    out: Out = RESULTS,
) -> None:
    """Time the +invariant and +reproducible matrix products beside the framework's own."""
    _publish(invariant_bench.measure(backends, quick=quick, repeats=repeats, time_limit=time_limit), out)


@app.command()
def model(
    backends: Backends = None,
    dtypes: Dtypes = None,
    modes: Annotated[
        list[str] | None,
        typer.Option(
            "--mode", metavar="MODE", help="Add a column: invariant, reproducible or block. Repeats."
        ),
    ] = None,
    quick: Quick = False,
    repeats: Repeats = 10,
    time_limit: TimeLimit = 30.0,
    out: Out = RESULTS,
) -> None:
    """Time and weigh a Llama-style model's prefill, decoding and training, beside the bare framework's."""
    _publish(
        model_bench.measure(backends, dtypes, modes, quick=quick, repeats=repeats, time_limit=time_limit), out
    )


@app.command()
def ops(
    backends: Backends = None,
    ops: Ops = None,
    dtypes: Dtypes = None,
    quick: Quick = False,
    repeats: Repeats = 3,
    time_limit: TimeLimit = 10.0,
    out: Out = RESULTS,
) -> None:
    """Time and weigh each op and its gradient at a model's sizes, beside the framework's own call."""
    _publish(
        ops_bench.measure(backends, ops, dtypes, quick=quick, repeats=repeats, time_limit=time_limit), out
    )

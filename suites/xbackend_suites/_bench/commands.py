"""`xbackend bench`."""

import typer

from .invariant import invariant
from .linalg import linalg
from .overhead import overhead

app = typer.Typer(help="Side-by-side timings, as Markdown and JSON.", no_args_is_help=True)
app.command()(linalg)
app.command()(overhead)
app.command()(invariant)

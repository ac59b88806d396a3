"""The command line."""

import io
import signal
import sys

import typer

from .._model.errors import UsageError
from . import audit, bench, display
from .doctor import doctor
from .fuzz import fuzz
from .reports import diff, matrix
from .repro import repro
from .run import run

app = typer.Typer(
    help="Check what PyTorch, MLX and Paddle get right, alone and through xbackend's adapters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings=audit.SETTINGS)(audit.audit)
for command in (run, fuzz, matrix, diff, repro, doctor):
    app.command()(command)
app.add_typer(bench.app, name="bench")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as for Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # reports have signs that ASCII lacks
    try:
        app(prog_name="xbackend")
    except UsageError as error:
        display.print_error(error)
        sys.exit(2)

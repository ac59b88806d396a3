"""`xbackend doctor`."""

import platform
from importlib import metadata

import typer
from rich.console import Console

import xbackend as xb

from .._cases.version import SUITE_VERSION
from .._results import plain
from .._runner import machine
from .._runner.backends import is_simulated
from .._runner.in_worker import try_computing
from .._runner.worker import NoAnswer, Worker
from . import display

_BACKENDS = {
    "torch": ["torch-cpu", "torch-mps", "torch-cuda"],
    "mlx": ["mlx-cpu", "mlx-gpu"],
    "paddle": ["paddle-cpu", "paddle-gpu"],
}


def doctor() -> None:
    """Show what is installed, which devices work, and why the others don't. Exits 1 if none works."""
    console = display.make_console()
    console.print(f"xbackend {_release('xbackend')}, suite version {SUITE_VERSION}", style="bold")
    console.print(
        f"Python {platform.python_version()}, NumPy {_release('numpy')}, SciPy {_release('scipy')}\n"
        f"{machine.os_release()} ({machine.platform_name()}), {machine.processor()}"
    )
    plugins = {entry.name: [entry.name] for entry in metadata.entry_points(group="xbackend.backends")}
    working = [name for names in (plugins | _BACKENDS).values() for name in _examine_all(names, console)]
    if not working:
        console.print("\nNo backend works: install a framework as shown above.", style="red")
        raise typer.Exit(1)
    console.print(f"\nNext: xbackend run -b {working[0]}")


def _examine_all(names: list[str], console: Console) -> list[str]:
    """Print a line for each of one framework's backends, and give those that work."""
    console.print()
    working = []
    last_finding = None
    # A broken installation can end the process that imports it.
    with Worker() as worker:
        for name in names:
            try:
                works, finding = worker.call(_examine, name)
            except NoAnswer as lost:
                works, finding = False, str(lost)
            console.print(f"{name:12}{'works' if works else 'no':7}", style="green" if works else "", end="")
            console.print("as above" if finding == last_finding else plain(finding, 600))
            last_finding = finding
            if works:
                working.append(name)
    return working


def _examine(name: str) -> tuple[bool, str]:
    try:
        backend = xb.get_backend(name)
        try_computing(backend)
        _try_lapack(backend)
    except Exception as error:
        return False, _explain(error)
    found = f"{backend.framework} {backend.version} on {backend.hardware or machine.processor()}"
    return True, found + "; not a real device, so its results can't be published" * is_simulated(backend)


def _try_lapack(backend: xb.Backend) -> None:
    # Not `qr`, which Paddle computes without LAPACK. A plug-in may have no linear algebra.
    if backend.route("svdvals", "float32") != "missing":
        backend.synchronize(backend.svdvals(backend.asarray([[2.0, 1.0], [1.0, 3.0]])))


def _explain(error: Exception) -> str:
    if isinstance(error, xb.BackendUnavailable):
        return str(error)
    if "is not configured correctly" in str(error):
        return "Paddle can't load its LAPACK. On a Mac that needs Homebrew's gcc: brew install gcc"
    return f"{type(error).__name__}: {error}"


def _release(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"

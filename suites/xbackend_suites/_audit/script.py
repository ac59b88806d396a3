"""Auditing a script in a process of its own, which leaves its report and its last step in a folder."""

import os
import runpy
import signal
import subprocess
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import xbackend as xb

from .._model.errors import UsageError
from .auditor import Auditor, describe
from .places import Place
from .report import Report, read_report

_STEP_BYTES = 1024
_STEPS = {
    "running": "It died in",
    "judging": "It died while the audit repeated, for its gradient or in float64,",
    "done": "It died in no call that can be observed. The last one before was",
}
_CHILD = "import sys; from xbackend_suites._audit.script import _child; _child(*sys.argv[1:])"


class Ending(NamedTuple):
    report: Report
    # As `subprocess` gives it: negative for a signal.
    status: int
    # The call that the process died in. None if Python ended it.
    death: str | None


def audit_script(script: Path, arguments: list[str], batch: bool, save: Path | None) -> Ending:
    with TemporaryDirectory() as name:
        folder = Path(name)
        command = [
            sys.executable,
            "-c",
            _CHILD,
            name,
            "batch" * batch,
            str(save or ""),
            str(script),
            *arguments,
        ]
        with subprocess.Popen(command) as child:
            try:
                child.wait()
            except KeyboardInterrupt:  # a terminal tells the child too, but `kill` doesn't
                child.terminate()
                child.wait()
        if not (folder / "report").exists():
            raise UsageError("the process that was to run the script could not start")
        step = (folder / "step").read_text(encoding="utf-8", errors="replace").rstrip()
        return Ending(read_report(folder / "report"), child.returncode, step or None)


class _Journal(Auditor):
    def __init__(self, batch: bool, folder: Path, save: str) -> None:
        super().__init__(batch)
        # The script may change its working folder.
        self._folder, self._save, self._saved_in = folder, save, Path(save).absolute()
        self._step = os.open(folder / "step", os.O_WRONLY | os.O_CREAT)
        self.write_step("It died before its first call.")
        self.found()

    def write_step(self, text: str) -> None:
        os.pwrite(self._step, text.encode()[:_STEP_BYTES].ljust(_STEP_BYTES), 0)

    def begin(self, step: str, call: xb.ObservedCall, place: Place) -> None:
        gradient = f", for the gradient of {place.forward_op}" if place.forward_op else ""
        where = ", ".join(filter(None, [place.module, place.location]))
        self.write_step(f"{_STEPS[step]} {describe(call)}{gradient}: {where}")
        # Now and then, so that a crash leaves most of the coverage.
        if step == "judging" and self.report.coverage.judged.bit_count() == 1:
            self.write_report()

    def found(self, is_last: bool = False) -> None:
        if self._save:
            self.report._save(self._saved_in, self._save, findings_only=not is_last)
        self.write_report()

    def write_report(self) -> None:
        (self._folder / "partial").write_text(self.report.as_json(), encoding="utf-8")
        (self._folder / "partial").replace(self._folder / "report")


def _child(folder: str, batch: str, save: str, script: str, *arguments: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    journal, process = _Journal(bool(batch), Path(folder), save), os.getpid()
    # As `python SCRIPT` sets them.
    sys.argv[:], sys.path[0] = [script, *arguments], os.path.dirname(os.path.realpath(script))
    try:
        with xb.observe(journal):
            runpy.run_path(script, run_name="__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)
    finally:
        if os.getpid() == process:
            journal.found(is_last=True)
            journal.write_step("")

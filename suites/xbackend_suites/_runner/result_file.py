"""Names a run's result file, and writes it a line at a time."""

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from .._cases.version import SUITE_VERSION
from .._model.errors import UsageError
from .._results import FORMAT
from .._results.format import check_line
from . import machine
from .pipeline import Settings

Line = dict[str, Any]


def make_header(backend: Line, settings: Settings, planned: int) -> Line:
    selection = settings.selection
    return {
        "type": "run",
        "format": FORMAT,
        **backend,
        "platform": machine.platform_name(),
        "os_release": machine.os_release(),
        "date": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "profile": selection.profile,
        "seed": settings.seed,
        "suite_version": SUITE_VERSION,
        "selection": selection.filters(),
        "shard": list(selection.shard) if selection.shard else None,
        "planned": planned,
    }


def file_name(header: Line, settings: Settings) -> str:
    chip = re.sub(r"\((R|TM)\)|\b(CPU|Processor)\b|@.*", "", header["chip"]).lower()
    system = header["platform"].partition("-")[0]
    parts = [header["backend"], header["version"], f"{system}-{chip}", settings.selection.label()]
    if settings.seed:
        parts.append(f"seed{settings.seed}")
    return "_".join(re.sub(r"[^\w.+]+", "-", part).strip("-.") for part in parts) + ".jsonl"


class ResultFile:
    """Each line goes out in one write, so the file can be read however the run ends.

    Where a finished file has the name already, the lines go to `NAME.partial`, which replaces it at the end.
    """

    def __init__(self, path: Path) -> None:
        self.path = self._final_path = path
        self._partial_path = path.with_name(f"{path.name}.partial")
        with self._reporting_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file: BinaryIO = path.open("a+b")
        self._locked = self._file
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise UsageError(f"another run is writing {path}; wait for it, or give another --out") from None
        except OSError:
            pass  # some network file systems have no locks

    def close(self) -> None:
        with self._reporting_errors(), self._locked:
            self._file.close()

    def begin(self, header: Line) -> None:
        if self.path == self._final_path and self._is_finished():
            self._turn_to_partial()
        elif self.path == self._final_path:
            with self._reporting_errors():
                self._partial_path.unlink(missing_ok=True)  # or --resume would go on with that
        self._file.truncate(0)
        self.write(header)

    def finish(self, end: Line) -> None:
        self.write(end)
        if self.path != self._final_path:
            with self._reporting_errors():
                os.fsync(self._file.fileno())
                self.path = self.path.replace(self._final_path)

    def _is_finished(self) -> bool:
        self._file.seek(max(self._file.seek(0, os.SEEK_END) - 1000, 0))
        return re.search(rb'"type":\s*"end"', self._file.read()) is not None

    def _turn_to_partial(self) -> None:
        self.path = self._partial_path
        with self._reporting_errors():
            self._file = self.path.open("a+b")

    def resume(self, header: Line) -> Iterator[Line]:
        """Yield the cases already in the file, and leave it ready for the rest."""
        if self._partial_path.exists():
            self._turn_to_partial()
        lines = self._whole_lines()
        earlier, kept_bytes = next(lines, (None, 0))
        if earlier is None:
            self.begin(header)
            return
        for key in header.keys() - {"date", "os_release"}:
            if earlier.get(key) != header[key]:
                raise UsageError(
                    f"can't resume {self.path}: its {key} is {earlier.get(key)!r}, and this run's is "
                    f"{header[key]!r}. Run without --resume to replace it."
                )
        for line, end in lines:
            if line["type"] != "case":
                break
            kept_bytes = end
            yield line
        self._file.truncate(kept_bytes)

    def write(self, line: Line) -> None:
        with self._reporting_errors():
            self._file.write(json.dumps(line, allow_nan=False).encode() + b"\n")
            self._file.flush()

    def _whole_lines(self) -> Iterator[tuple[Line, int]]:
        """Each line, with the offset of its end, up to the first that is cut or damaged."""
        self._file.seek(0)
        for text in self._file:
            if not text.strip():
                continue
            try:
                line = json.loads(text)
                check_line(line)
            except ValueError:
                return
            if not text.endswith(b"\n"):
                return
            yield line, self._file.tell()

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"can't write {self.path}: {error.strerror}") from None

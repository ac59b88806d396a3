"""Read result files, which may come from anyone and may have been cut short, zipped or re-saved."""

import codecs
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from .._model.errors import UsageError
from .format import check_line
from .text import plain

MAX_BYTES = 200_000_000
MAX_LINE = 1_000_000
SUFFIXES = (".jsonl", ".jsonl.gz")

_LINE = re.compile(r"\S[^\r\n]*")


class ResultsError(UsageError):
    """A file that can't be used as results. The message names the file, and the line where there is one."""

    def __init__(self, path: str | os.PathLike[str], problem: str, line: int | None = None) -> None:
        place = os.fspath(path) if line is None else f"{os.fspath(path)}, line {line}"
        super().__init__(plain(f"{place}: {problem}"))


@dataclass(frozen=True)
class Run:
    """One result file. Optional fields that a line lacks are None."""

    path: Path
    header: dict[str, Any]
    cases: dict[str, dict[str, Any]]
    complete: bool


def load(path: str | os.PathLike[str]) -> Run:
    """Read a result file as far as it goes. Where a case has two lines, the later one counts."""
    path = Path(path)
    text = read_text(path)
    header: dict[str, Any] | None = None
    cases: dict[str, dict[str, Any]] = {}
    declarations = None
    for match in _LINE.finditer(text):
        try:
            try:
                record = _parse(match.group())
            except json.JSONDecodeError as error:
                if header is not None and declarations is None and not _LINE.search(text, match.end()):
                    break  # The writer or the transfer stopped in the middle of this line.
                problem = "not a result file" if header is None else "a damaged line"
                raise ValueError(f"{problem}: expected one JSON object a line ({error.msg})") from None
            line_type = _check_in_order(record, first=header is None)
        except ValueError as error:
            raise ResultsError(path, str(error), _line_number(text, match.start())) from None
        declarations = record["cases"] if line_type == "end" else None
        if line_type == "run":
            header = record
        elif line_type == "case":
            cases[record["id"]] = record
    if header is None:
        raise ResultsError(path, "not a result file: it is empty", 1)
    complete = declarations is not None and len(cases) >= max(declarations, header["planned"] or 0)
    return Run(path, header, cases, complete)


def load_all(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Read the given files, and every result file under the given folders."""
    return [load(path) for path in find_files(paths)]


def find_files(paths: Iterable[str | os.PathLike[str]], suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """List each file once. Hidden ones, such as the `._name` files that macOS adds, count only if named."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise ResultsError(path, "no such file or folder")
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.name.lower().endswith(suffixes)
                and file.is_file()
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def read_text(path: Path) -> str:
    """A file's text, whatever its name says: plain or gzipped, UTF-8 or, with a byte-order mark, UTF-16."""
    try:
        with path.open("rb") as file:
            gzipped = file.peek(2).startswith(b"\x1f\x8b")
            data = _decompress(file) if gzipped else file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ResultsError(path, f"damaged gzip data ({error})") from None
    except OSError as error:
        raise ResultsError(path, f"can't be read ({error.strerror})") from None
    if len(data) > MAX_BYTES:
        problem = f"past the limit of {MAX_BYTES / 1e6:g} MB uncompressed: split the run with --shard"
        raise ResultsError(path, problem, data.count(b"\n", 0, MAX_BYTES) + 1)
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")


def _decompress(file: BinaryIO) -> bytes:
    data = bytearray()
    with gzip.GzipFile(fileobj=file) as stream:
        try:
            while len(data) <= MAX_BYTES and (chunk := stream.read1(1 << 20)):
                data += chunk
        except EOFError:
            pass  # A cut archive loads as far as it goes, like a cut plain file.
    return bytes(data)


def _parse(line: str) -> Any:
    if len(line) > MAX_LINE:
        raise ValueError(f"not a result file: the line is past the limit of {MAX_LINE:,} characters")
    try:
        return json.loads(line.rstrip())
    except RecursionError:
        raise ValueError("not a result file: the line is nested too deeply") from None


def _check_in_order(record: Any, *, first: bool) -> str:
    is_header = isinstance(record, dict) and record.get("type") == "run"
    if first and not is_header:
        raise ValueError('not a result file: it must begin with a line whose "type" is "run"')
    if is_header and not first:
        raise ValueError("a second run begins here: keep each run in a file of its own")
    return check_line(record)


def _line_number(text: str, position: int) -> int:
    breaks = text.count("\n", 0, position) + text.count("\r", 0, position) - text.count("\r\n", 0, position)
    return breaks + 1

"""Read result files, which may come from anyone and may have been cut short, zipped or re-saved."""

import codecs
import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._model.errors import UsageError
from .format import check_line, known_part
from .text import plain

MAX_BYTES = 200_000_000
MAX_LINE = 1_000_000
# A few bytes of gzip can stand for any amount of either, and the reports take memory in proportion to both.
MAX_CASES = 100_000
MAX_TEXT = 30_000_000
SUFFIXES = (".jsonl", ".jsonl.gz")

_LINE = re.compile(r"\S.*")
_CHUNK = 1 << 20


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
    header: dict[str, Any] | None = None
    cases: dict[str, dict[str, Any]] = {}
    declared_cases, text_size = None, 0
    lines = _numbered_lines(path)
    for number, line in lines:
        try:
            try:
                record = _parse(line)
            except json.JSONDecodeError as error:
                if header is not None and declared_cases is None and next(lines, None) is None:
                    break  # The writer or the transfer stopped in the middle of this line.
                problem = "not a result file" if header is None else "a damaged line"
                raise ValueError(f"{problem}: expected one JSON object a line ({error.msg})") from None
            line_type = _check_in_order(record, first=header is None)
            record = known_part(record)
        except ResultsError:
            raise
        except ValueError as error:
            raise ResultsError(path, str(error), number) from None
        declared_cases = record["cases"] if line_type == "end" else None
        if line_type == "run":
            header = record
        elif line_type == "case":
            cases[record["id"]] = record
            text_size += _text_size(record)
            if len(cases) > MAX_CASES:
                raise _past_limit(path, f"{MAX_CASES:,} cases", number)
            if text_size > MAX_TEXT:
                raise _past_limit(path, f"{MAX_TEXT / 1e6:g} MB of names and messages", number)
    if header is None:
        raise ResultsError(path, "not a result file: it is empty", 1)
    complete = declared_cases is not None and len(cases) >= max(declared_cases, header["planned"] or 0)
    return Run(path, header, cases, complete)


def _text_size(record: dict[str, Any]) -> int:
    """In memory or as JSON, whichever is more."""
    text = "".join([value for value in record.values() if type(value) is str])
    return max(sys.getsizeof(text) - sys.getsizeof(""), len(json.dumps(text)))


def _past_limit(path: Path, limit: str, line: int) -> ResultsError:
    return ResultsError(path, f"past the limit of {limit}: split the run with --shard", line)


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


def read_start(path: Path, characters: int) -> str:
    """Up to that much of a file's text."""
    text = ""
    for piece, _ in _pieces(path):
        text += piece
        if len(text) >= characters:
            break
    return text[:characters]


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that aren't blank. One past `MAX_LINE` comes as soon as that shows, and is the last."""
    number, unfinished = 1, ""
    for piece, bytes_read in _pieces(path):
        if bytes_read > MAX_BYTES:
            raise _past_limit(path, f"{MAX_BYTES / 1e6:g} MB uncompressed", number)
        text, newline, unfinished = (unfinished + piece).rpartition("\n")
        counted = 0
        for match in _LINE.finditer(text):
            number += text.count("\n", counted, match.start())
            counted = match.start()
            yield number, match.group()
        number += text.count("\n", counted) + len(newline)
        unfinished = unfinished.lstrip()
        if len(unfinished) > MAX_LINE:
            break
    if unfinished:
        yield number, unfinished


def _pieces(path: Path) -> Iterator[tuple[str, int]]:
    """A file's text with the bytes read so far: plain or gzipped, in UTF-8 or, if marked so, UTF-16."""
    decoder, bytes_read = None, 0
    try:
        # A cut archive loads as far as it goes, like a cut plain file.
        with path.open("rb") as file, contextlib.suppress(EOFError):
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            while chunk := stream.read1(_CHUNK):
                decoder = decoder or _decoder_for(chunk)
                bytes_read += len(chunk)
                yield decoder.decode(chunk), bytes_read
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ResultsError(path, f"damaged gzip data ({error})") from None
    except OSError as error:
        raise ResultsError(path, f"can't be read ({error.strerror})") from None
    if decoder is not None:
        yield decoder.decode(b"", final=True), bytes_read


def _decoder_for(start: bytes) -> io.IncrementalNewlineDecoder:
    encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)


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

"""Write a report so that a reader, or another writer, never meets half a file."""

import os
from pathlib import Path

from .reader import ResultsError


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ResultsError(folder, f"can't be used as the output folder ({error.strerror})") from None


def write_report(path: Path, text: str) -> None:
    make_folder(path.parent)
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        try:
            draft.write_text(text, encoding="utf-8", newline="\n")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ResultsError(path, f"can't be written ({error.strerror})") from None

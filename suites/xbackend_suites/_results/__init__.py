"""Result files: their format, a careful reader, and merging runs into columns. Needs no framework."""

from .._model.vocabulary import STATUSES
from .columns import Column, merge
from .format import ACCEPTABLE, FORMAT, is_beyond_device, is_worse
from .reader import ResultsError, Run, find_files, load, load_all
from .text import markdown, markdown_table, plain, with_count

__all__ = [
    "ACCEPTABLE",
    "FORMAT",
    "STATUSES",
    "Column",
    "ResultsError",
    "Run",
    "find_files",
    "is_beyond_device",
    "is_worse",
    "load",
    "load_all",
    "markdown",
    "markdown_table",
    "merge",
    "plain",
    "with_count",
]

"""Keep a stranger's text as text, in the terminal and in Markdown."""

import re
from collections.abc import Iterable, Sequence

# Controls (terminal escapes among them), line separators, direction overrides, and the lone surrogates
# that JSON allows and UTF-8 can't encode.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;"})
# An underscore between letters or digits is inert, so op names stay readable in the source. The colon, dot
# and at sign are what turn bare addresses into links.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|@(?=\S)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def plain(text: object, limit: int | None = None) -> str:
    """One printable line. Give it to rich as `Text`, or with `markup=False`."""
    line = str(text)
    if limit is not None and len(line) > limit:
        line = line[: limit - 1] + "…"
    return _UNPRINTABLE.sub(_spell_out, line)


def _spell_out(match: re.Match[str]) -> str:
    return " " if match.group() in "\t\r\n" else ascii(match.group())[1:-1]


def markdown(text: object, limit: int | None = None) -> str:
    """One line that renders as itself in a paragraph or a table cell. Not for use inside backticks."""
    return _MARKUP.sub(r"\\\g<0>", plain(text, limit)).translate(_ENTITIES)


def markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric_from: int | None = None
) -> str:
    """A table of cells that are Markdown already. Columns from `numeric_from` on are aligned right."""
    first_numeric = len(header) if numeric_from is None else numeric_from
    rule = ["---" if index < first_numeric else "--:" for index in range(len(header))]
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, rule, *rows))


def with_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""The three types of line in a result file: their fields, and the order of the statuses."""

import hashlib
import json
import math
import re
import reprlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._model import digest
from .._model.dtypes import ALL
from .._model.vocabulary import SEVERITIES, STATUSES, Status

FORMAT = 1

_RANK: dict[Status, int] = {
    "pass": 0,
    "differs": 1,
    "unsupported": 2,
    "error": 3,
    "fail": 3,
    "timeout": 4,
    "crash": 4,
}
ACCEPTABLE: frozenset[Status] = frozenset({"pass", "differs", "unsupported"})

MAX_NAME = 500
MAX_MESSAGE = 2000
MAX_SHARDS = 10_000
_LONGEST_SELECTION = 100_000

_DEVICE_LIMIT = re.compile(rf"has no ({'|'.join(ALL)})(;|$)|^the device has no ")


def is_worse(new_status: Status, old_status: Status) -> bool:
    """Compare by pass < differs < unsupported < error, fail < timeout, crash."""
    return _RANK[new_status] > _RANK[old_status]


def is_beyond_device(line: Mapping[str, Any]) -> bool:
    """Whether a case didn't run because it needs a dtype, or a compiler, that the device doesn't have."""
    message = line.get("adapter_message") or ""
    return line["adapter_status"] == "unsupported" and _DEVICE_LIMIT.search(message) is not None


class Kind(NamedTuple):
    """What a field may hold, as a description and a test."""

    description: str
    accepts: Callable[[Any], bool]


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**64


def _is_number(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 2**1023
    return type(value) is float or value in ("inf", "-inf", "nan")


def _is_shard(value: Any) -> bool:
    if not (isinstance(value, list) and len(value) == 2 and all(map(_is_count, value))):
        return False
    return bool(value[0] <= value[1] and 0 < value[1] <= MAX_SHARDS)


NAME = Kind(f"text of 1 to {MAX_NAME} characters", lambda v: isinstance(v, str) and 0 < len(v) <= MAX_NAME)
LABEL = Kind(f"text of up to {MAX_NAME} characters", lambda v: isinstance(v, str) and len(v) <= MAX_NAME)
TEXT = Kind("text", lambda v: isinstance(v, str))
COUNT = Kind("a whole number", _is_count)
INTEGER = Kind("an integer", lambda v: type(v) is int)
NUMBER = Kind('a number, "inf" or "nan"', _is_number)
FLAG = Kind("true or false", lambda v: isinstance(v, bool))
OBJECT = Kind("an object", lambda v: isinstance(v, dict))
SHARD = Kind("[K, N] with K up to N", _is_shard)
VERSION = Kind("text or a whole number", lambda v: NAME.accepts(v) or _is_count(v))
STATUS = Kind("one of " + ", ".join(STATUSES), lambda v: v in STATUSES)
SEVERITY = Kind("one of " + ", ".join(SEVERITIES), lambda v: v in SEVERITIES)
# An output is checked by the code that compares it, and only if it is compared.
DIGEST = Kind("a digest", lambda v: True)

_REQUIRED: dict[str, dict[str, Kind]] = {
    "run": {"format": COUNT, "backend": NAME, "framework": NAME, "version": NAME, "device": NAME},
    "case": {
        "id": NAME,
        "op": NAME,
        "check": NAME,
        "dtype": NAME,
        "status": STATUS,
        "adapter_status": STATUS,
    },
    "end": {"cases": COUNT},
}
_OPTIONAL: dict[str, dict[str, Kind]] = {
    "run": {
        "mode": LABEL,
        "platform": LABEL,
        "chip": LABEL,
        "os_release": LABEL,
        "date": LABEL,
        "profile": LABEL,
        "seed": INTEGER,
        "suite_version": VERSION,
        "simulated": FLAG,
        "selection": OBJECT,
        "shard": SHARD,
        "planned": COUNT,
    },
    "case": {
        "workload": LABEL,
        "route": LABEL,
        "call": TEXT,
        "cause": LABEL,
        "severity": SEVERITY,
        "error": NUMBER,
        "bound": NUMBER,
        "message": TEXT,
        "output": DIGEST,
        "adapter_error": NUMBER,
        "adapter_message": TEXT,
        "adapter_output": DIGEST,
    },
    "end": {"seconds": NUMBER},
}


def check_fields(record: dict[str, Any], required: dict[str, Kind], optional: dict[str, Kind]) -> None:
    """Raise ValueError for the first missing or mistyped field, and set absent optional ones to None."""
    for field, kind in required.items():
        if field not in record:
            raise ValueError(f'"{field}" is missing')
        if not kind.accepts(record[field]):
            raise _type_error(field, kind, record[field])
    for field, kind in optional.items():
        value = record.setdefault(field, None)
        if value is not None and not kind.accepts(value):
            raise _type_error(field, kind, value)


def _type_error(field: str, kind: Kind, value: Any) -> ValueError:
    return ValueError(f'"{field}" must be {kind.description}, not {reprlib.repr(value)}')


def check_format(record: dict[str, Any], newest: int = FORMAT) -> None:
    """Refuse a format that this release doesn't know, before its fields are looked at."""
    check_fields(record, {"format": COUNT}, {})
    if record["format"] > newest:
        raise ValueError(
            f"format {record['format']} is newer than format {newest}: upgrade xbackend to read it"
        )
    if record["format"] < 1:
        raise ValueError("there is no format 0")


def check_line(record: Any) -> str:
    """Check one parsed line and give its type. Unknown fields are allowed, so that format 1 can grow."""
    if not isinstance(record, dict) or record.get("type") not in tuple(_REQUIRED):
        raise ValueError('expected an object whose "type" is "run", "case" or "end"')
    line_type: str = record["type"]
    if line_type == "run":
        check_format(record)
    check_fields(record, _REQUIRED[line_type], _OPTIONAL[line_type])
    return line_type


def known_part(record: dict[str, Any]) -> dict[str, Any]:
    """What is worth keeping of a checked line. No part of it can be much larger than its text."""
    line_type = record["type"]
    kept: dict[str, Any] = {"type": sys.intern(line_type)}
    for fields in (_REQUIRED[line_type], _OPTIONAL[line_type]):
        for field, kind in fields.items():
            value = record[field]
            if type(value) is str and kind is not DIGEST:
                value = sys.intern(value if len(value) <= MAX_MESSAGE else value[: MAX_MESSAGE - 1] + "…")
            elif kind is DIGEST and value is not None:
                value = digest.known_part(value)
            elif kind is OBJECT and len(json.dumps(value)) > _LONGEST_SELECTION:
                value = {"hash": hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()}
            kept[field] = value
    if line_type == "case" and kept["adapter_output"] == kept["output"]:
        kept["adapter_output"] = kept["output"]
    return kept


def json_number(value: float | str | None) -> float | str | None:
    """A number as strict JSON holds it: the non-finite ones as "inf", "-inf" and "nan"."""
    if value is None:
        return None
    number = float(value)
    return number if math.isfinite(number) else str(number)

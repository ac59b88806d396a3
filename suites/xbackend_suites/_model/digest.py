"""What a run keeps of an output, so that runs from different machines can be compared.

A digest is `{"bits": hash, "off": [...]}`. `off` cuts the output in a few parts and gives each one's
largest signed distance from the reference, in tolerances; a string stands for what is no number.
"""

import math
from typing import Any, Literal

Verdict = Literal["same bits", "agree", "disagree"]

# Two right answers may lie on opposite sides of the reference.
_APART = 2.0
# Distances are stored to this many digits.
DIGITS = 6


def _read(digest: Any) -> tuple[str, list[float | str]]:
    if isinstance(digest, dict) and isinstance(digest.get("bits"), str):
        parts = digest.get("off")
        if isinstance(parts, list) and all(map(_is_part, parts)):
            return digest["bits"], parts
    raise ValueError("not an output digest")


def known_part(digest: Any) -> Any:
    """A stranger's digest without what else it holds, or False for what is no digest."""
    try:
        bits, parts = _read(digest)
    except ValueError:
        return False
    small = len(parts) <= 8 and len(bits) <= 64 and all(len(p) <= 16 for p in parts if isinstance(p, str))
    return {"bits": bits, "off": parts} if small else False


def _is_part(part: Any) -> bool:
    return isinstance(part, str) or (isinstance(part, int | float) and abs(part) < 1e308)


def _close(a: float | str, b: float | str) -> bool:
    if isinstance(a, str) or isinstance(b, str):
        return a == b
    return math.isclose(a, b, rel_tol=10.0 ** (1 - DIGITS), abs_tol=_APART)


def compare(output_a: Any, output_b: Any) -> Verdict:
    """Raises ValueError where either is not a digest."""
    (bits_a, parts_a), (bits_b, parts_b) = _read(output_a), _read(output_b)
    if bits_a == bits_b:
        return "same bits"
    return "agree" if len(parts_a) == len(parts_b) and all(map(_close, parts_a, parts_b)) else "disagree"


def is_within_tolerance(digest: Any) -> bool:
    """Whether the output has the reference's values."""
    return all(not isinstance(part, str) and abs(part) <= 1 for part in _read(digest)[1])

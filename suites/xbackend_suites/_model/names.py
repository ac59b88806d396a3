"""Names that a user typed: finding what they refer to, or what was probably meant."""

import difflib
import os
import pkgutil
import re
import sys
from collections.abc import Collection, Iterable

from .errors import UsageError

_FEW_ENOUGH_TO_LIST = 16


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(names):
        if name in known:
            continue
        message = f"unknown {kind} {name!r}."
        few = len(known) <= _FEW_ENOUGH_TO_LIST
        if nearest := difflib.get_close_matches(name.lower(), known, n=3, cutoff=0.6 if few else 0):
            message += f" Nearest: {', '.join(nearest)}."
        if few:
            message += f" Valid: {', '.join(sorted(known)) or 'none'}."
        raise UsageError(message)


def is_object_name(spec: str) -> bool:
    """Whether this is meant as module:attribute, which "torch-cuda:1" is not."""
    return re.search(r":[^\W\d]", spec) is not None


def import_object(spec: str) -> object:
    """The object named by module:attribute. Modules in the current folder are found too."""
    module = spec.partition(":")[0]
    if not is_object_name(spec) or "/" in module or module.endswith(".py"):
        raise UsageError(f"expected module:attribute, such as kernels:backend for ./kernels.py, not {spec!r}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(spec)
    except Exception as error:
        raise UsageError(f"can't load {spec}: {type(error).__name__}: {error}") from None

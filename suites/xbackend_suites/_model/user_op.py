"""The public form of a declaration, for an op of a user's own."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from . import op as declared
from .dtypes import FLOATS
from .errors import UsageError
from .inputs import DEFAULT_SIZES, Input, given
from .names import import_object
from .nests import leaves, map_nest
from .op import Function, Sample
from .vocabulary import known


class Op(declared.Op):
    """An op that the suite doesn't declare, for `cases(op=...)` and `--op module:attribute`.

        Op("swiglu", lambda x, gate: x * gate * expit(gate), [("bmn", "bmn")], call=lambda b, *xs: fused(*xs))

    `reference(*args, **kwargs)` is the op in NumPy, and `call(backend, *args, **kwargs)` runs yours.
    `samples` is a list of argument tuples, or a dict of them by name; a dict at a tuple's end has the
    keywords. A string there is a tensor's shape, with a letter for each axis that may be resized, and `b`
    for the batch. `allowances` are in docs/your-own-kernel.md.
    """

    def __init__(
        self,
        name: str,
        reference: Function,
        samples: Iterable[Any] | Mapping[str, Any],
        *,
        call: Function | None = None,
        dtypes: str | Iterable[str] = FLOATS,
        **allowances: Any,
    ) -> None:
        if not isinstance(name, str) or not name or "/" in name:
            raise ValueError(f"an Op's name must be text with no slash, not {name!r}")
        if not callable(reference) or not (call is None or callable(call)):
            raise TypeError(f"declaration of {name}: reference and call must be functions")
        if isinstance(samples, str | Sample):
            raise TypeError(f'declaration of {name}: samples must be a list, such as [("bmn", "n")]')
        if not isinstance(samples, Mapping):
            samples = {f"sample-{at}" if at else "plain": one for at, one in enumerate(samples)}
        made = {label: _as_sample(name, one) for label, one in samples.items()}
        dtypes = (dtypes,) if isinstance(dtypes, str) else tuple(dtypes)
        if not made or not dtypes:
            raise ValueError(f"declaration of {name}: it needs a sample and a dtype at least")
        shapes = [x.shape for x in leaves(next(iter(made.values())).args) if isinstance(x, Input)]
        if shapes and tuple(shapes[0][:1]) == ("b",):
            allowances.setdefault("independent", {"b": 0})
        allowances.setdefault("varied", tuple(made)[1:])
        super().__init__(name, reference, made, call=call, dtypes=dtypes, **allowances)


def _as_sample(name: str, arguments: Any) -> Sample:
    if isinstance(arguments, Sample):
        return arguments
    args = list(arguments) if isinstance(arguments, list | tuple) else [arguments]
    kwargs = args.pop() if args and isinstance(args[-1], dict) else {}
    args = [Input(arg) if isinstance(arg, str) else arg for arg in args]
    args, kwargs = map_nest(_as_input, (args, kwargs))
    axes = [axis for x in leaves((args, kwargs)) if isinstance(x, Input) for axis in x.shape]
    try:
        known("axis", [axis for axis in axes if not str(axis).isdigit()], DEFAULT_SIZES)
    except ValueError as error:
        raise ValueError(f"declaration of {name}: {error} Text is a shape, unless it is a keyword.") from None
    return Sample(*args, **kwargs)


def _as_input(leaf: Any) -> Any:
    """Each is an object of its own, since generators tell inputs apart by identity."""
    if isinstance(leaf, np.ndarray):
        return given(leaf, leaf.dtype.name, auxiliary=True) if leaf.dtype.kind in "biu" else given(leaf)
    return replace(leaf) if isinstance(leaf, Input) else leaf


def custom_op(name: str) -> declared.Op:
    found = import_object(name)
    if not isinstance(found, declared.Op):
        raise UsageError(f"{name} must be an xbackend_suites.Op, not a {type(found).__name__}")
    return found

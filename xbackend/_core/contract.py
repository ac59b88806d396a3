"""The frame around an op's kernels: promotion, checks and errors that are the same on every backend."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes as _dtypes
from .arguments import require, setting
from .errors import AxisError, DTypeError, LinAlgError, Unsupported
from .nests import Nest, flatten, unflatten
from .op import Kernel, Op, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

_CONTRACT_ERRORS = (AxisError, DTypeError, LinAlgError, Unsupported, IndexError, TypeError, ValueError)
_PYTHONS_OWN = re.compile("unsupported operand type|not supported between instances|object does ?n.t support")


def with_contract(b: Backend, op: Op, kernels: Mapping[str, Kernel]) -> Callable[..., Any]:
    """The public form of `op`, over its kernel for each dtype."""

    places, check, contract = op.operands, op.check, op.contract
    others, defaults = places[1:], op.defaults
    # With this many arguments and no keyword, the defaults complete a call.
    enough = range(0) if op.variadic else range(op.required, op.positional + 1)
    listed, settings = "arrays" in op.parameters, op.settings
    is_tensor, dtype_of = b.is_tensor, b.dtype
    lead = places[0] if places and not listed else None

    def run(*args: Any) -> Any:
        return kernels[_dispatch_dtype(b, op, args) if lead is None else dtype_of(args[lead])](*args)

    def call(*given: Any, **keywords: Any) -> Any:
        is_plain = not keywords and len(given) in enough
        args = [*given, *defaults[len(given) :]] if is_plain else op.canonical(given, keywords)
        try:
            for at, kinds in settings:
                if type(args[at]) not in kinds:
                    args[at] = setting(args[at], kinds, op.parameters[at])
            # Most calls bring tensors of one dtype that the op takes, and need no promotion.
            dtype = working = dtype_of(args[lead]) if lead is not None and is_tensor(args[lead]) else None
            for at in others:
                x = args[at]
                if not ((x is None and defaults[at] is None) or (is_tensor(x) and dtype_of(x) == dtype)):
                    dtype = None
            if places and dtype not in kernels:
                dtype, working = _promote(b, op, args)
            if check is not None:
                check(b, *args)
            if contract is not None:
                out = contract(b, run, *args)
            else:
                out = run(*args) if working is None else kernels[working](*args)
            if working != dtype:
                out = narrow_results(b, out, working, dtype)
        except Exception as error:
            if (usable := _with_stand_ins(b, (given, keywords), error)) is None:
                as_given = op.canonical(given, keywords)
                raise _name_the_op(b, op, [as_given[at] for at in places], error) from error
            return call(*usable[0], **usable[1])
        return out if op.returns is None else op.returns(*out)

    return call


def without_contract(b: Backend, op: Op, native: Kernel) -> Callable[..., Any]:
    """The `+raw` form of `op`: the framework's kernel on the arguments as they came."""

    def call(*given: Any, **keywords: Any) -> Any:
        args = op.canonical(given, keywords)
        try:
            out = native(*args)
        except (TypeError, ValueError, AttributeError):
            numbers = [at for at in op.operands if _dtypes.scalar_dtype(args[at])]
            if not numbers:
                raise
            # Taking only tensors is a convention, not a fault.
            dtype = b.result_type(*[args[at] for at in op.operands if args[at] is not None])
            out = native(*[b._scalar(arg, dtype) if at in numbers else arg for at, arg in enumerate(args)])
        return out if op.returns is None else op.returns(*out)

    return translate_refusals(b, op, call)


def translate_refusals(b: Backend, op: Op, fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, with the framework's refusals as our classes and every other error left as it is."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return fn(*args, **kwargs)
        except (Unsupported, LinAlgError):
            raise
        except Exception as error:
            kind = _framework_class(b, error)
            if kind is None:
                raise
            raise kind(f"{op.title}: {error}") from error

    return call


def convert_operand(b: Backend, operand: Any, dtype: str) -> Any:
    """An operand (a tensor, a number, None or a list of tensors) in `dtype`."""
    if operand is None:
        return None
    if isinstance(operand, (list, tuple)):
        return [b._cast(x, dtype) for x in operand]
    if b.is_tensor(operand):
        return b._cast(operand, dtype)
    number = _number(operand)
    widest = "uint64" if dtype == "uint64" else "int64"
    low, high = _dtypes.INTEGER_RANGE[widest]
    if isinstance(number, int) and not low <= number <= high:
        require(dtype in _dtypes.INEXACTS, f"the number doesn't fit in {widest}")
        number = float(number)
    return b._scalar(number, dtype)


def narrow_results(b: Backend, out: Any, working: str | None, dtype: Any) -> Any:
    """The results that are in the `working` dtype, back in `dtype`."""
    if isinstance(out, (list, tuple)):
        parts = [narrow_results(b, part, working, dtype) for part in out]
        return parts if isinstance(out, list) else tuple(parts)
    return b._cast(out, dtype) if b.dtype(out) == working else out


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _promote(b: Backend, op: Op, args: list[Any]) -> tuple[str, str]:
    """Convert the operands in `args`. Gives the result's dtype, and the one to compute in."""
    standings: list[tuple[str, int]] = []
    integers: list[int] = []
    for at in op.operands:
        operand, name = args[at], op.parameters[at]
        if operand is None and op.defaults[at] is None:
            continue
        if name == "arrays" and not isinstance(operand, (list, tuple)):
            raise TypeError(f"arrays must be a list or tuple of tensors, not {type(operand).__name__}")
        for x in operand if name == "arrays" else (operand,):
            if b.is_tensor(x):
                standings.append((b.dtype(x), _dtypes.DIMENSIONED if x.ndim else _dtypes.ZERO_DIM))
                continue
            default = _dtypes.scalar_dtype(_number(x)) if op.scalars else None
            if default is None:
                b._require_tensor(x, name)
            else:
                standings.append((default, _dtypes.SCALAR))
                integers += [x] if default == "int64" else []

    dtype = standings[0][0] if len(standings) == 1 else _dtypes.result_dtype(standings)
    if dtype in op.domain.converts:
        dtype = op.domain.target
    elif dtype not in op.domain.dtypes:
        raise DTypeError(f"Unsupported dtype {dtype}; this op takes {', '.join(op.domain.dtypes)}")
    if all(held == dtype and standing != _dtypes.SCALAR for held, standing in standings):
        return dtype, dtype

    working = b._require_dtype(dtype)
    if dtype in _dtypes.HALVES and op.widens:
        working = "float32"  # 0.999 is 1.0 in bfloat16, and 1e5 is inf in float16
    elif dtype in _dtypes.INTEGERS and dtype != "uint64":
        low, high = _dtypes.INTEGER_RANGE[dtype]
        working = dtype if all(low <= value <= high for value in integers) else "int64"
    for at in op.operands:
        args[at] = convert_operand(b, args[at], working)
    return dtype, working


def _dispatch_dtype(b: Backend, op: Op, args: tuple[Any, ...]) -> str:
    if not op.operands:
        return args[op.parameters.index("dtype")] if "dtype" in op.parameters else "float32"
    lead: Tensor = args[op.operands[0]]
    return b.dtype(lead[0] if isinstance(lead, (list, tuple)) else lead)


def _with_stand_ins(b: Backend, arguments: Nest, error: Exception) -> Nest:
    """The arguments with which a call that raised `error` may succeed, or None."""
    given = flatten(arguments)
    usable = [b._stand_in(x, error) for x in given]
    return None if all(map(operator.is_, given, usable)) else unflatten(arguments, usable)


def _name_the_op(b: Backend, op: Op, operands: list[Any], error: Exception) -> Exception:
    """`error` in the contract's class, naming the outermost op and its operands."""
    ours = next((kind for kind in _CONTRACT_ERRORS if isinstance(error, kind)), None)
    kind = ours if ours in (Unsupported, LinAlgError) else _framework_class(b, error) or ours
    if kind is None:
        raise error
    cause = getattr(error, "_cause", str(error))
    shown = ", ".join(_describe_operand(b, x) for x in operands if x is not None)
    explained = kind(f"{op.title}({shown}): {cause}")
    explained._cause = cause  # type: ignore[attr-defined]
    return explained


def _framework_class(b: Backend, error: Exception) -> type[Exception] | None:
    """What the framework means by `error`. Python's complaints about operators only sound like refusals."""
    return None if _PYTHONS_OWN.search(str(error)) else b.error_class(error)


def _describe_operand(b: Backend, x: Any) -> str:
    if isinstance(x, (list, tuple)):
        return f"[{', '.join(_describe_operand(b, part) for part in x[:4])}{', ...' * (len(x) > 4)}]"
    if b.is_tensor(x):
        return f"{str(x.dtype).rpartition('.')[2]} {tuple(x.shape)}"
    return repr(x) if _dtypes.scalar_dtype(x) else type(x).__name__

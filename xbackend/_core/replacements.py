"""The replacements and conditions that repairs and modes share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .contract import convert_operand, narrow_results
from .dtypes import BOOL, COMPLEXES, HALVES, REAL_OF
from .errors import Unsupported
from .layer import Site, serves, takes_route
from .op import Kernel, Op, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

NARROW_INTEGERS = ("uint8", "uint16", "uint32", "int8", "int16")


def run_in_dtype(b: Backend, op: Op, kernel: Kernel, dtype: str, working: str, args: tuple[Any, ...]) -> Any:
    """`kernel` on the operands in `working`, with its results back in `dtype`."""
    wide = [convert_operand(b, arg, working) if at in op.operands else arg for at, arg in enumerate(args)]
    return narrow_results(b, kernel(*wide), working, dtype)


@takes_route("composed")
@serves("a body", lambda op, dtype: dtype in op.body_dtypes)
def composed(site: Site, *args: Any) -> Any:
    """The op's composed default. It computes 16-bit floats in float32, and rounds once."""
    body = site.op.kernel(site.op.method, site.b)
    if site.dtype in HALVES and site.op.operands and site.op.widens:
        return run_in_dtype(site.b, site.op, body, site.dtype, "float32", args)
    return body(*args)


def wider(dtype: str) -> str:
    return "float32" if dtype in HALVES else "int64" if dtype == "uint32" else "int32"


@takes_route("upcast")
@serves("a wider dtype", lambda op, dtype: dtype in (*HALVES, *BOOL, *NARROW_INTEGERS))
def upcast(site: Site, *args: Any) -> Any:
    """The op as it runs in float32 (for 16-bit floats) or in a signed integer that holds the values."""
    working = wider(site.dtype)
    return run_in_dtype(site.b, site.op, site.b._kernels[site.op.name][working], site.dtype, working, args)


@takes_route("composed")
@serves("complex operands", lambda op, dtype: dtype in COMPLEXES)
def by_parts(site: Site, *args: Any) -> Any:
    """An op that is linear in its complex operands, on their real and imaginary parts in turn."""
    b, kernel = site.b, site.b._kernels[site.op.name][REAL_OF[site.dtype]]

    def on(part: Kernel) -> Any:
        def split(operand: Any) -> Any:
            if isinstance(operand, (list, tuple)):
                return [part(x) for x in operand]
            return None if operand is None else part(operand)

        return kernel(*[split(arg) if at in site.op.operands else arg for at, arg in enumerate(args)])

    real, imag = on(b.real), on(b.imag)
    if isinstance(real, (list, tuple)):
        return type(real)(b._complex(*pair) for pair in zip(real, imag, strict=True))
    return b._complex(real, imag)


@takes_route("missing")
def missing(site: Site, *args: Any) -> Any:
    """A refusal."""
    raise Unsupported(f"{site.b.name} has no {site.op.name}")


def is_tracked(site: Site, *args: Any) -> bool:
    """Whether a gradient may be asked of an operand."""
    return any(map(site.b._is_tracked, operands_of(site, args)))


def has_empty_operand(site: Site, *args: Any) -> bool:
    return any(0 in x.shape for x in operands_of(site, args))


def operands_of(site: Site, args: tuple[Any, ...]) -> Sequence[Tensor]:
    """An op's operands are one list of tensors, or else each a tensor or None."""
    operands = [args[at] for at in site.op.operands if args[at] is not None]
    return operands[0] if operands and isinstance(operands[0], (list, tuple)) else operands


def argument(name: str, what: str, holds: Callable[[Any], Any]) -> Callable[..., bool]:
    """The condition that `holds` is true of the argument called `name`; `what` says that in words."""

    @serves(f"a parameter {name!r}", lambda op, dtype: name in op.parameters)
    def condition(site: Site, *args: Any) -> bool:
        return bool(holds(args[site.op.parameters.index(name)]))

    condition.__name__ = f"{name} {what}"
    return condition

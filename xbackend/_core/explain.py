"""`Backend.route` and `Backend.explain`: telling how an op runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .dtypes import known
from .errors import Unsupported
from .layer import Route
from .op import DECLARED, Op
from .probe import Probe
from .replacements import upcast, wider
from .stack import Stack, describe, hides_what_is_below

if TYPE_CHECKING:
    from .._backend import Backend


def route_of(b: Backend, op: Op, dtype: str) -> Route:
    working = _working_dtype(op, dtype)
    if working not in b.dtypes or working not in op.domain.dtypes:
        return "missing"
    stack = b._stacks[op.name][working]
    if _lacking(b, op, working):
        return "missing"
    # A contract may answer with no kernel, as that of `real` does for a real tensor.
    return "composed" if _has_nothing(b, stack) else stack.route()


def explanation(b: Backend, op: Op, dtype: str) -> str:
    lines = [f"{op.name} in {dtype} on {b.name} ({b.framework} {b.version}): {route_of(b, op, dtype)}"]
    for number, (heading, *details) in enumerate(_entries(b, op, dtype), 1):
        lines += [f"{number}. {heading}", *(f"   {detail}" for detail in details)]
    return "\n".join(lines)


def _entries(b: Backend, op: Op, dtype: str) -> Iterator[list[str]]:
    working = _working_dtype(op, dtype)
    if working not in b.dtypes or working not in op.domain.dtypes:
        yield [f"a refusal: {op.name if working in b.dtypes else b.name} has no {working}"]
        return
    if op.kind != "utility" and b.mode != "raw" and op.name not in b._custom_ops:
        conversion = "" if working == dtype else f", and converts {dtype} to {working}"
        file = op.method.__module__.replace(".", "/")
        yield [f"the contract, which promotes and checks the arguments{conversion}", f"file: {file}.py"]
    yield from _stack_entries(b, op, working)
    if reason := _lacking(b, op, working):
        yield [f"what is lacking: {reason}"]


def _stack_entries(b: Backend, op: Op, dtype: str) -> Iterator[list[str]]:
    stack = b._stacks[op.name][dtype]
    for layer in stack.running():
        yield describe(layer, b)
        if hides_what_is_below(layer):
            if layer.replacement is upcast:
                for heading, *details in _stack_entries(b, op, wider(dtype)):
                    yield [f"in {wider(dtype)}, {heading}", *details]
            return
    yield [stack.bottom]


def _working_dtype(op: Op, dtype: str) -> str:
    return op.domain.target if known(dtype) in op.domain.converts else dtype


def _lacking(b: Backend, op: Op, dtype: str) -> str | None:
    """Why `op` can't run, where a backend leaves out something that it is composed of."""
    if b._is_complete or op.example is None:
        return None
    stack = b._stacks[op.name][dtype]
    route = stack.route()
    is_ours = route in ("composed", "upcast") or (op.kind == "utility" and route != "custom")
    return _refusal_of_example(b, op.name, dtype) if is_ours or _has_nothing(b, stack) else None


def _has_nothing(b: Backend, stack: Stack) -> bool:
    return b.mode != "raw" and stack.bottom_route == "missing" and not stack.steps


@Probe
def _refusal_of_example(b: Backend, name: str, dtype: str) -> str | None:
    example = DECLARED[name].example
    assert example is not None
    try:
        args, keywords = example.arguments(b, dtype)
        getattr(b, name)(*args, **keywords)
    except Unsupported as refusal:
        return str(getattr(refusal, "_cause", refusal))
    except Exception:
        # Any other error is for the suite to judge: the op is there.
        return None
    return None

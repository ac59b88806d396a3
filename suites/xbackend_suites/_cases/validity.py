"""Finding the mistakes in a call that would otherwise pass in silence, or be blamed on a backend."""

import inspect
from typing import get_args

from .._checks.refusal import exception_named
from .._model.call import Call
from .._model.inputs import DEFAULT_SIZES, Input
from .._model.vocabulary import Profile, known
from .._ops import OPS

FRAMEWORKS = ("torch", "mlx", "paddle")


def require_valid_names(call: Call) -> None:
    """Raises ValueError, naming the first op, axis, parameter or other word that doesn't exist."""
    if call.steps:
        _require_valid_steps(call)
    elif call.refs:
        raise ValueError("only a step of a program can hold a ref")
    elif not call.custom:
        known("op", [call.op], OPS)
        known("framework", call.requires, FRAMEWORKS)
    known("profile", [call.profile], get_args(Profile))
    if isinstance(call.state, str):
        known("state", [call.state], ("repeated", "other-thread", "compiled"))
    if call.raises is not None:
        exception_named(call.raises)
    if not isinstance(call.cotangent, Input):
        raise ValueError(f"the cotangent must be an input, not {call.cotangent!r}")
    axes = {axis for source in call.inputs for axis in source.shape if str(axis).isalpha()}
    known("axis", axes, call.all_sizes)
    known("axis", call.sizes, {*DEFAULT_SIZES, *axes})
    known("axis", [call.along] if call.along else [], axes)
    _require_fitting_arguments(call)


def _require_valid_steps(program: Call) -> None:
    if len(program.inputs) != len(program.args) or program.kwargs:
        raise ValueError("a program's arguments must all be tensors")
    if program.derivative not in ("vjp", "jvp"):
        raise ValueError(f"a program's derivative must be vjp or jvp, not {program.derivative}")
    for count, step in enumerate(program.steps, len(program.args)):
        if not isinstance(step, Call) or step.steps or step.inputs:
            raise ValueError("each of a program's steps must be one call, whose tensors are refs")
        known("op", [step.op], OPS)
        if later := [ref.index for ref in step.refs if not 0 <= ref.index < count]:
            raise ValueError(f"its step {step.op} reads tensor {later[0]}, and there are {count} before it")
        _require_fitting_arguments(step)


def _require_fitting_arguments(call: Call) -> None:
    reference = call.spec.reference
    try:
        signature = inspect.signature(reference)
    except ValueError:  # some of NumPy's functions have none
        return
    try:
        signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        raise ValueError(f"its arguments don't fit {call.op}: {error}") from None

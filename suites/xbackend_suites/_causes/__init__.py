"""Why a framework gets a call wrong, and how much that matters. Needs no framework."""

from typing import NamedTuple

from .._model.call import Call
from .._model.vocabulary import Severity, Status
from . import mlx, paddle, torch
from .cause import Cause
from .traits import EDGE, Fault

__all__ = ["CAUSES", "FAULTS", "Cause", "Diagnosis", "diagnose"]

FAULTS: tuple[Status, ...] = ("fail", "error", "crash", "timeout")

_BY_FRAMEWORK = {"torch": torch.CAUSES, "mlx": mlx.CAUSES, "paddle": paddle.CAUSES}
CAUSES = {cause.name: cause for causes in _BY_FRAMEWORK.values() for cause in causes}


class Diagnosis(NamedTuple):
    """`cause` is a key of `CAUSES`, or None where it is unknown. Both are None for what is no fault."""

    cause: str | None
    severity: Severity | None


def diagnose(
    call: Call, status: str, message: str, *, framework: str, version: str, device: str, seed: int = 0
) -> Diagnosis:
    """For the framework's own outcome on `call`. The first of its causes that fits is the one."""
    if status not in FAULTS:
        return Diagnosis(None, None)
    fault, causes = Fault(call, status, message, seed), _BY_FRAMEWORK.get(framework, ())
    cause = next((cause for cause in causes if cause.explains(fault, device, version)), None)
    if cause is not None and cause.documented and fault.traits >= set(cause.documented_on):
        return Diagnosis(cause.name, "documented")
    return Diagnosis(cause.name if cause else None, "edge" if fault.traits & EDGE else "serious")

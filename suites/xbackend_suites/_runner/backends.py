"""From what follows `-b` to a backend. This imports the framework."""

import os
import re

import xbackend as xb

from .._model.errors import UsageError
from .._model.names import import_object, is_object_name
from . import machine

REQUIRE_GPU = "XBACKEND_REQUIRE_GPU"


def load_backend(spec: str, *, cpu_fallback: bool = False) -> xb.Backend:
    """The backend for a name or for module:attribute; a UsageError where there is none."""
    if is_object_name(spec):
        return _user_backend(spec)
    gpu_required = os.environ.get(REQUIRE_GPU, "0") not in ("", "0")
    try:
        backend = xb.get_backend(spec)
        names_no_device = spec.partition("+")[0] == backend.framework
        if _is_virtual_gpu(backend) and (cpu_fallback or names_no_device or gpu_required):
            cpu_fallback = True
            raise xb.BackendUnavailable(
                f"{backend.name} is a virtual machine's GPU, and says nothing of a Mac's."
            )
    except ValueError as error:
        raise UsageError(str(error)) from None
    except xb.BackendUnavailable as error:
        if not cpu_fallback or _on_cpu(spec) == spec:
            raise UsageError(str(error)) from None
        if gpu_required:
            raise UsageError(f"{error}\n{REQUIRE_GPU} is set, so the CPU is not used instead.") from None
        return load_backend(_on_cpu(spec))
    if gpu_required and backend.device == "cpu" and _on_cpu(spec) != spec:
        raise UsageError(f"{spec} found no GPU. {REQUIRE_GPU} is set, so the CPU is not used instead.")
    return backend


def fell_back(spec: str, device: str) -> bool:
    """Whether `spec` names a device and the CPU was used in its place."""
    return device == "cpu" and "-" in spec and not is_object_name(spec) and _on_cpu(spec) != spec


def recorded_name(spec: str, backend: xb.Backend) -> str:
    """The name for the result file, which must not pass for a stock backend's unless it is one."""
    name = backend.name
    if is_simulated(backend):
        return name if "simulated" in name else f"{name}+simulated"
    if is_object_name(spec) and name.partition("+")[0] == f"{backend.framework}-{backend.device}":
        return f"{name}+{spec}"
    return name


def is_simulated(backend: xb.Backend) -> bool:
    """Whether the results are not a real device's, and must not be published."""
    return backend.simulated or _is_virtual_gpu(backend)


def _is_virtual_gpu(backend: xb.Backend) -> bool:
    """A hosted Mac has an "Apple Paravirtual device", and a processor such as "Apple M1 (Virtual)"."""
    name = backend.hardware or machine.processor()
    return backend.device != "cpu" and name.startswith("Apple") and "virtual" in name.lower()


def _on_cpu(spec: str) -> str:
    return re.sub(r"^([^-+]*)[^+]*", r"\1-cpu", spec)


def _user_backend(spec: str) -> xb.Backend:
    found = import_object(spec)
    if not isinstance(found, xb.Backend):
        raise UsageError(
            f"{spec} is a {type(found).__name__}, not a backend. "
            'Make one with xbackend.get_backend("torch").with_ops(name="mine", ...).'
        )
    return found

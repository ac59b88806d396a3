"""What the two simulated devices share."""

from dataclasses import replace
from functools import cache

import xbackend as xb
import xbackend_suites
from xbackend._core.layer import Repair
from xbackend_suites._checks.judge import evaluate


class Abort(BaseException):
    """Stands for the end of the process, which no `except Exception` prevents."""


def with_cpu_repairs(layers):
    """The kernels under a simulation are the CPU's, and have its faults as well."""
    return [replace(x, devices=None) if x.devices and "cpu" in x.devices else x for x in layers]


def mends_a_metal_kernel(layer):
    """Only the real kernels show the need for such a layer."""
    return layer.source.partition(":")[0].endswith(("/mps_kernels.py", "/metal_kernels.py"))


def repairs_for(b, device):
    """The repairs that only `device` gets, of faults that its simulation has."""
    own = [x for x in b.repairs() if isinstance(x, Repair) and x.devices == (device,)]
    return [x for x in own if not mends_a_metal_kernel(x)]


@cache
def case(case_id):
    found = xbackend_suites.cases(op=case_id.partition("/")[0], profile="full")
    return {one.id: one for one in found}[case_id]


def sample():
    """A spread of the quick profile that the modes, at many calls to an op, get through in seconds."""
    small = [
        one for one in xbackend_suites.cases() if one.workload is None and xb.OPS.get(one.op) != "linalg"
    ]
    batches = xbackend_suites.cases(op=("matmul", "sum", "rms_norm"), check="invariance")
    linalg = (
        "solve/gradient/float32/plain",
        "qr/correctness/complex64/tall",
        "eigh/correctness/float32/plain",
    )
    return [*[one for one in small if one.check != "invariance"][::47], *batches, *map(case, linalg)]


def status(b, case_id):
    return evaluate(b, case(case_id)).status


def failures(b, cases):
    """The cases that `b` doesn't get right, though it has their dtypes and its mode covers their ops."""
    outcomes = ((one.id, evaluate(b, one)) for one in cases)
    return {
        case_id: f"{outcome.status}: {outcome.message}"
        for case_id, outcome in outcomes
        if outcome.status not in ("pass", "differs") and not _is_excused(b, outcome)
    }


def _is_excused(b, outcome):
    excuses = [f"has no {dtype}" for dtype in ("float64", "complex128") if dtype not in b.dtypes]
    excuses += [f"{b.name} has no", "multiplies floating-point"] if b.mode else []
    return outcome.status == "unsupported" and any(excuse in outcome.message for excuse in excuses)

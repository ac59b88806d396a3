"""What the rig's worker does: it keeps one adapter on real kernels, and judges cases on it."""

import math
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import NamedTuple
from unittest import mock

from simulated_suite import Abort

import xbackend as xb
from xbackend_suites._checks.judge import evaluate
from xbackend_suites._model.call_format import unpack

from .gpu import MOST_ELEMENTS, Gpu, TooLarge
from .wheels import CannotRun


class Verdict(NamedTuple):
    # The suite's status, or "too large", or "unknown" where the rig has no way to launch a kernel.
    status: str
    message: str = ""
    kernels: tuple[str, ...] = ()


class Session:
    def __init__(self, gpu, backend):
        self.gpu, self.backend = gpu, backend

    def judge(self, call, raw=False):
        self.gpu.launched.clear()
        try:
            # Before the reference is worked out, which may take longer than the kernels would.
            if any(math.prod(x.lengths(call.all_sizes)) > MOST_ELEMENTS for x in call.inputs):
                raise TooLarge
            outcome = evaluate(self.backend.raw if raw else self.backend, call)
        except TooLarge:
            return Verdict("too large")
        except CannotRun as error:
            return Verdict("unknown", str(error))
        except Abort as error:
            return Verdict("crash", str(error))
        size = (
            f" (error {outcome.error:g}, bound {outcome.bound:g})" if outcome.error and outcome.bound else ""
        )
        return Verdict(outcome.status, outcome.message + size, tuple(self.gpu.launched))


@contextmanager
def on_kernels(framework, version):
    gpu, isolation = Gpu(framework, version), xb.Backend._isolation

    @contextmanager
    def probing(b):
        with isolation(b), gpu.uncounted():
            yield

    device = import_module(f".{framework}_device", __package__)
    with mock.patch.object(xb.Backend, "_isolation", probing), device.on_kernels(gpu, version) as backend:
        yield Session(gpu, backend)


_kept_open = ExitStack()
_session = None


def start(framework, version):
    global _session
    _session = _kept_open.enter_context(on_kernels(framework, version))


def judge(packed, raw):
    return _session.judge(unpack(packed), raw)


def cited_cases():
    return {getattr(layer, "case", None) for layer in _session.backend.repairs()}

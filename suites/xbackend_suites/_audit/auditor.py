"""The observer that judges a program's calls."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

import xbackend as xb

from .._causes import diagnose
from .._model.call import Call
from .._model.call_text import call_text
from .._model.dtypes import INEXACT
from .._model.inputs import Input
from .._ops import OPS
from . import by_float64, by_reference, not_finite
from .batch import batch_dependence
from .places import A_VIEW, Place, Places
from .recorded import Recorded
from .report import Finding, Kind, Report
from .sampling import Site
from .verdict import Unjudged, Verdict

# A saved call is cut down to about this many elements, and a finding's to the second.
_SAVED, _SAVED_OF_A_FINDING = 2**21, 2**26


@contextmanager
def audit(batch: bool = False) -> Iterator[Report]:
    """Judges each call that this thread makes of torch, MLX or Paddle, on its own inputs.

        with audit() as report:
            model(x).sum().backward()
        print(report)

    With `batch`, it also finds the first call whose bits depend on the batch. No result changes.
    """
    if not isinstance(batch, bool):
        raise TypeError(
            f"audit takes batch=True or False, not a {type(batch).__name__}; use it as `with audit():`"
        )
    auditor = Auditor(batch)
    with xb.observe(auditor):
        yield auditor.report


def describe(call: xb.ObservedCall) -> str:
    """As the framework names it."""
    tensors = [f"{str(x.dtype).rpartition('.')[2]}[{','.join(map(str, x.shape))}]" for x in call.inputs[:6]]
    return f"{call.name}({', '.join([*tensors, *['…'] * (len(call.inputs) > 6)])})"


class Auditor:
    def __init__(self, batch: bool) -> None:
        self.report = Report()
        self.report.coverage.for_batch = Counter() if batch else None
        self._places = Places()
        self._sites: dict[tuple[int, str], Site] = defaultdict(Site)
        self._differentiated: set[Hashable] = set()
        self._findings: dict[Hashable, Finding] = {}
        self._process = os.getpid()

    def begin(self, step: str, call: xb.ObservedCall, place: Place) -> None:
        """For a subclass that must know what the process was doing if it dies."""

    def found(self) -> None:
        """For a subclass: there is a new finding."""

    def __call__(self, call: xb.ObservedCall) -> None:
        if os.getpid() != self._process:  # a data loader's worker, whose findings nobody would read
            return
        place = self._places.find(call)
        self.begin("running", call, place)
        call.run()
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for part in call.parts():
                if part.run():
                    self._examine(part, place)
                elif part.obstacle:
                    self.report.coverage.unjudged[part.obstacle][part.name] += 1
        self.begin("done", call, place)

    def _examine(self, call: xb.ObservedCall, place: Place) -> None:
        site, coverage = self._sites[place.key, call.name], self.report.coverage
        op = call.name
        try:
            recorded = Recorded.of(call)
            op = recorded.op.op if recorded else op
            self._places.note(call, place, op)
            self._look_for_not_finite(call, recorded, place)
            signature = tuple((tuple(x.shape), str(x.dtype)) for x in call.inputs[:8])
        except Exception as error:
            coverage.unjudged[call.obstacle or _reason(error)][op] += 1
            return
        if not site.is_due(signature):
            (coverage.unjudged[site.obstacle] if site.obstacle else coverage.repeats)[op] += 1
            return
        self.begin("judging", call, place)
        judge = (
            partial(by_reference.judge_values, recorded)
            if recorded
            else partial(by_float64.judge_values, call)
        )
        site.obstacle = self._judge(judge, call, recorded, place, signature)
        if not call.in_backward:
            self._examine_gradient(call, recorded, place, signature)
            self._examine_batch(call, recorded, place)

    def _judge(
        self,
        judge: Callable[[], Verdict],
        call: xb.ObservedCall,
        recorded: Recorded | None,
        place: Place,
        signature: Hashable,
        frozen: list[bool] | None = None,
    ) -> str | None:
        """Gives the reason if it can't. `frozen` is a list for the check of a gradient."""
        coverage, b = self.report.coverage, call.backend
        name = "gradient of " * (frozen is not None) + (recorded.op.op if recorded else call.name)
        try:
            outcome, is_whole, spoilt = judge()
        except Exception as error:
            coverage.unjudged[_reason(error)][name] += 1
            return _reason(error)
        (coverage.by_reference if recorded else coverage.by_float64)[name] += 1
        coverage.in_part.update([] if is_whole else [name])
        if (backend := f"{b.name} ({b.framework} {b.version})") not in self.report.backends:
            self.report.backends.append(backend)
        if outcome.status == "fail":
            finding = self._add("wrong", call, recorded, place, outcome.message, frozen)
            if finding.count == 1:
                finding.error, finding.bound = outcome.error, outcome.bound
                self.found()
        # torch's own backward pass shows whether the program's cotangent meets it.
        elif spoilt is not None and call.node is None and not self._has("not-finite"):
            message = not_finite.describe("its element", spoilt, ~np.isfinite(spoilt))
            self._add("not-finite", call, recorded, place, message, frozen)
        if recorded and self.report._wants(key := (name, signature, str(frozen))):
            self.report._keep(key, recorded.as_made(frozen, recorded.sample(_SAVED)))
        return None

    def _examine_gradient(
        self, call: xb.ObservedCall, recorded: Recorded | None, place: Place, signature: Hashable
    ) -> None:
        b = call.backend
        places = [at for at, x in enumerate(call.inputs) if b.dtype(x) in INEXACT and 0 not in x.shape]
        places = [at for at, is_tracked in enumerate(call.tracked) if is_tracked and at in places]
        if (
            not (places and call.can_repeat_gradient)
            or (call.obstacle and not recorded)
            or not any(b.dtype(x) in INEXACT for x in call.run())
        ):
            return
        # torch's backward kernels are each judged as they run. What is left to check is the formula that
        # joins them, and that is the same at every place.
        if call.node is not None:
            key = call.name, signature, tuple(places)
            if not recorded or key in self._differentiated:
                return
            self._differentiated.add(key)
        frozen = None
        if recorded and recorded.spec.differentiable:
            with suppress(Exception):
                frozen = by_reference.frozen_operands(recorded, places)
        if recorded and frozen:
            judge = partial(by_reference.judge_gradient, recorded, places, frozen)
            self._judge(judge, call, recorded, place, signature, frozen)
        elif call.node is None:
            self._judge(partial(by_float64.judge_gradient, call, places), call, None, place, signature, [])

    def _examine_batch(self, call: xb.ObservedCall, recorded: Recorded | None, place: Place) -> None:
        tried = self.report.coverage.for_batch
        if tried is None or self._has("batch"):
            return
        try:
            dependence = batch_dependence(call, recorded)
        except Exception:  # it has no batch, or refuses a smaller one
            return
        tried[recorded.op.op if recorded else call.name] += 1
        if dependence:
            finding = self._add("batch", call, recorded, place, dependence[0])
            finding.error, finding.bound = float(f"{dependence[1]:.3g}"), 0.0

    def _look_for_not_finite(self, call: xb.ObservedCall, recorded: Recorded | None, place: Place) -> None:
        if self._has("not-finite") or not (message := not_finite.origin(call, call.run())):
            return

        def add_if_it_lasts(gradients: list[Any]) -> None:
            if not self._has("not-finite") and not all(
                not_finite.is_finite(call.backend, x) for x in gradients
            ):
                self._add("not-finite", call, recorded, place, message)

        if call.in_backward:  # many of torch's formulas divide by 0, and then mask the result
            call.after_node(add_if_it_lasts)
        else:
            self._add("not-finite", call, recorded, place, message)

    def _has(self, kind: Kind) -> bool:
        return kind in self._findings

    def _add(
        self,
        kind: Kind,
        call: xb.ObservedCall,
        recorded: Recorded | None,
        place: Place,
        message: str,
        frozen: list[bool] | None = None,
    ) -> Finding:
        """One finding stands for all the wrong calls of an op at a line, in whichever module."""
        op, b = recorded.op.op if recorded else call.name, call.backend
        in_gradient = frozen is not None or call.in_backward
        op = op if place.forward_op in (None, A_VIEW) else str(place.forward_op)
        key = (op, in_gradient, place.location) if kind == "wrong" else kind
        if finding := self._findings.get(key):
            finding.count += 1
            finding.modules += [] if place.module in finding.modules else [place.module]
            return finding
        made = recorded.as_made(frozen, recorded.sample(_SAVED_OF_A_FINDING)) if recorded else None
        text = call_text(recorded.as_made(frozen)) if recorded else describe(call)
        if call.in_backward:
            text = f"{place.forward_op or 'a parameter'}, in its kernel {text}"
        finding = Finding(kind, op, place.module, place.location, text, message, b.name, in_gradient)
        finding.modules = [place.module]
        if kind == "wrong":
            finding.judged_by = "reference" if recorded else "float64"
            finding.cause = _cause(_as_gradient_of(op, call) if call.in_backward else None, message, b)
            finding.cause = finding.cause or _cause(made, message, b)
        self._findings[key] = finding
        self.report.findings.append(finding)
        if made:
            self.report._keep(key, made, finding)
        self.found()
        return finding


def _as_gradient_of(op: str, kernel: xb.ObservedCall) -> Call | None:
    """Causes are told by the forward op, and by the sizes and values that its gradient met."""
    arrays = [kernel.backend.to_numpy(x) for x in kernel.inputs if kernel.backend.dtype(x) in INEXACT]
    inputs = [Input(x.shape, x, x.dtype.name) for x in arrays]
    return Call(op, inputs, check="gradient", dtype=arrays[0].dtype.name) if op in OPS and arrays else None


def _cause(call: Call | None, message: str, b: xb.Backend) -> str | None:
    with suppress(Exception):  # a cause may look for an argument that a kernel lacks
        if call is not None:
            return diagnose(
                call, "fail", message, framework=b.framework, version=b.version, device=b.device
            ).cause
    return None


def _reason(error: Exception) -> str:
    """The program must go on, whatever the audit can't cope with."""
    if "transformations like compile or vmap" in str(error):
        return "MLX can't give values inside vmap"
    return str(error) if isinstance(error, Unjudged) else f"judging it raised {type(error).__name__}"

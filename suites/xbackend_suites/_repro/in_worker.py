"""What `repro` asks of its workers: judging a call, and recording one."""

import importlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import xbackend as xb

from .._checks import state
from .._checks.compare import Outcome, bits, fetch
from .._checks.correctness import PlainValue
from .._checks.gradient import Gradient
from .._checks.invariance import Batch, Invariance
from .._checks.judge import Problem, evaluate, pose
from .._checks.refusal import Refusal
from .._model.call_format import PackedCall, unpack
from .._model.concrete import ConcreteCall
from .._model.nests import leaves
from .._runner.backends import load_backend
from .._search.literals import index_along
from .assertions import Result, assert_right
from .dialects import DIALECTS
from .recorder import NoScript, Recorder, Traced, unwrap


@cache
def _backend(spec: str) -> xb.Backend:
    return load_backend(spec)


def prepare(spec: str, packed: PackedCall) -> tuple[str, str, str]:
    """Loads everything, so that no timed call does. Gives the framework, its release and the device."""
    unpack(packed)
    raw = _backend(spec).raw
    return raw.framework, raw.version, raw.device


def judge(spec: str, packed: PackedCall, seed: int, raw: bool) -> Outcome:
    backend = _backend(spec)
    outcome = evaluate(backend.raw if raw else backend, unpack(packed), seed)
    return outcome._replace(output=None)


class Recording:
    """A raw backend whose framework calls are written down. It needs a process of its own."""

    def __init__(self, framework: str, device: str, draft: Path | None) -> None:
        self._draft = draft
        self._dialect = DIALECTS[framework]
        self._results: dict[int, Result] = {}
        self._keep_fetches = False
        self.recorder = Recorder(self._save_draft)
        if framework == "mlx":
            # As the script will, so that the adapter has no stream to choose around each call.
            mx = importlib.import_module("mlx.core")
            mx.set_default_device(getattr(mx, device))
        self.recorder.stand_in_for(framework)
        self.backend = xb.get_backend(f"{framework}-{device}+raw")
        self._from_host, self._to_host = self.backend.from_host, self.backend.to_host
        vars(self.backend).update(from_host=self._tensor, to_host=self._array)

    def _save_draft(self) -> None:
        if self._draft:
            self._draft.write_text(json.dumps(self.recorder.program.sources()), "utf-8")

    def _tensor(self, array: np.ndarray) -> Any:
        def make() -> Any:
            with self.recorder.muted():
                return unwrap(self._from_host(array))

        code = self._dialect.tensor(self.recorder.source(array), array.dtype.name, self.backend.device)
        return self.recorder.run(code, make, stem="x")

    def _array(self, tensor: Any) -> np.ndarray:
        def convert() -> Any:
            with self.recorder.muted():
                return np.asarray(self._to_host(tensor))

        name = self.recorder.source(tensor)
        code = self._dialect.array(name, self.backend.dtype(tensor))
        traced = self.recorder.run(
            code, convert, stem="out", effect=self._keep_fetches, prelude=self._dialect.evaluate.format(name)
        )
        array = unwrap(traced)
        self._results[id(array)] = Result(array, name, self.recorder.source(traced))
        return array

    def of(self, problem: Problem, message: str) -> list[str]:
        """Bodies for a script, the plainest first. `message` is the suite's on this input."""
        self.recorder.recording = True
        self._keep_fetches = problem.concrete.call.state == "repeated" or self._draft is not None
        try:
            with np.errstate(all="ignore"):
                self._record(problem, message)
        except NoScript:
            raise
        except Exception as error:
            if not self.recorder.program.keep_what_raised(error):
                raise NoScript(f"no call of the framework is at fault: {error}") from None
        return self.recorder.program.sources()

    def _record(self, problem: Problem, message: str) -> None:
        if isinstance(problem, PlainValue):
            raise NoScript("this case is about a Python value, and makes no call worth a script")
        if isinstance(problem, Invariance):
            self._invariance(problem)
            return
        concrete = problem.concrete

        def compute(tensors: Any) -> Any:
            if isinstance(problem, Gradient):
                return problem.differentiate(self.backend, tensors)
            return leaves(concrete.run(self.backend, tensors))

        if "changed in the call" in message:
            _, after = state.run(concrete, self.backend, compute)
            for operand, array in zip(concrete.operands, after, strict=True):
                if bits(array) != bits(operand.array):
                    before, name = self.recorder.source(operand.array), self._results[id(array)].name
                    self.recorder.write(f'assert np.array_equal({name}, {before}), "an argument changed"')
            return
        if concrete.call.state == "repeated":
            got, _ = state.run(concrete, self.backend, compute)
        elif concrete.call.state == "compiled":
            # No compiler could trace the stand-ins, so only the script compiles.
            compile_ = Traced(self.recorder, lambda function: function, self._dialect.compiler)
            tensors = concrete.tensors(self.backend)
            got = fetch(self.backend, compile_(lambda *given: list(compute(given)))(*tensors))
        else:
            got = fetch(self.backend, compute(concrete.tensors(self.backend)))
        results = [self._results[id(array)] for array in got]
        if isinstance(problem, Refusal):
            self.recorder.write(f"print({', '.join(result.name for result in results)})")
        else:
            assert_right(self.recorder, problem, results)

    def _observe(self, concrete: ConcreteCall) -> list[Result]:
        got = fetch(self.backend, leaves(concrete.run(self.backend, concrete.tensors(self.backend))))
        return [self._results[id(array)] for array in got]

    def _invariance(self, problem: Invariance) -> None:
        whole, axis = self._observe(problem.concrete), problem.result_axis
        if problem.whole.judge_arrays([result.array for result in whole], raw=True).status == "fail":
            assert_right(self.recorder, problem.whole, whole)
            return
        with self.recorder.muted():
            batch, at = next(self._dependences(problem, whole), (problem.batches[0], 0))
        self.recorder.write(f"together = {whole[at].name}{index_along(axis, batch.there.tolist())}")
        again = self._observe(batch.concrete)[at].name + index_along(axis, batch.here.tolist())
        self.recorder.write(f"again = {again}  # the same samples, {batch.description}")
        self.recorder.write('print(np.sum(together != again), "of", again.size, "elements differ")')
        self.recorder.write("assert together.tobytes() == again.tobytes()")

    def _dependences(self, problem: Invariance, whole: list[Result]) -> Iterator[tuple[Batch, int]]:
        """Each other batch, and each result of it, in which a sample's bits change."""
        axis = problem.result_axis
        for batch in problem.batches:
            for at, part in enumerate(self._observe(batch.concrete)):
                if bits(whole[at].array.take(batch.there, axis)) != bits(part.array.take(batch.here, axis)):
                    yield batch, at


_recording: Recording


def start_recording(packed: PackedCall, framework: str, device: str, draft: Path | None) -> None:
    global _recording
    _recording = Recording(framework, device, draft)
    unpack(packed)  # imports a user's module, which is no part of the recording's time


def record(packed: PackedCall, seed: int, message: str) -> list[str]:
    return _recording.of(pose(ConcreteCall.draw(unpack(packed), seed)), message)

"""`xbackend bench invariant`: what the modes' matrix products cost, in time and in memory."""

import importlib
import math
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .._results.bench_table import ratio
from .._runner.backends import load_backend
from .._runner.worker import NoAnswer, Worker
from . import in_worker
from .harness import UNTIMED_SECONDS, Bench, Column, Job, Row
from .in_worker import Measurement, WrongResult
from .memory import peak_bytes

# Replayed as one CUDA graph, this many products show the GPU's time without Python's.
GRAPH_LENGTH = 10
GPU_SHAPES = (*((m, 4096, 4096) for m in (1, 16, 256, 4096)), (32, 64, 128, 64), (64, 512, 128, 512))
CPU_SHAPES = tuple((m, 1024, 1024) for m in (1, 256, 1024))


class Work(NamedTuple):
    """`shape` is (M, K, N) for matmul or (B, M, K, N) for bmm. `linear` stores B as a layer's weight."""

    mode: str
    dtype: str
    shape: tuple[int, ...]
    linear: bool = False
    graph: bool = False

    @property
    def op(self) -> str:
        return "bmm" if len(self.shape) == 4 else "matmul"

    def quick_size(self) -> "Work":
        return self._replace(shape=tuple(max(length // 8, min(length, 4)) for length in self.shape))

    def tenfold(self) -> "Work":
        return self._replace(shape=(10 * self.shape[0], *self.shape[1:]))

    def kind(self, backend: str) -> str:
        marks = ", transposed B" * self.linear + f", {GRAPH_LENGTH} in a CUDA graph" * self.graph
        return f"{backend}+{self.mode}, {self.dtype}{marks}"

    def label(self, backend: str) -> str:
        return f"{self.kind(backend)}: {self.op} {'×'.join(map(str, self.shape))}"


def _works(device: str) -> tuple[list[Work], list[Work]]:
    """What is timed, and what has its memory measured, at that size and at ten times the rows."""
    reproducible = Work("reproducible", "float32", (1024, 1024, 1024))
    if device.startswith("cuda"):
        variants: tuple[dict[str, bool], ...] = ({}, {"graph": True}, {"graph": True, "linear": True})
        for_time = [
            Work("invariant", dtype, shape, **variant)
            for variant in variants
            for dtype in ("bfloat16", "float32")
            for shape in GPU_SHAPES
        ]
        for_memory = [Work("invariant", "float32", GPU_SHAPES[3], linear) for linear in (False, True)]
    else:
        for_time = [Work("invariant", "float32", shape) for shape in CPU_SHAPES]
        for_memory = [for_time[1]]
    return [*for_time, reproducible], [*for_memory, reproducible]


@lru_cache(maxsize=4)  # neighbouring cells share them
def _values(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, dtype=np.float32) - 0.5


def _operands(b: xb.Backend, work: Work) -> tuple[Any, Any]:
    *batch, m, k, n = work.shape
    x, y = (
        b.astype(b.asarray(_values(seed, shape)), work.dtype)
        for seed, shape in enumerate([(*batch, m, k), (*batch, n, k) if work.linear else (*batch, k, n)])
    )
    y = b.matrix_transpose(y) if work.linear else y
    b.synchronize(x, y)
    return x, y


def _in_mode(b: xb.Backend, work: Work) -> Callable[[Any, Any], Any]:
    return getattr(xb.get_backend(f"{b.name}+{work.mode}"), work.op)


def _as_graph(call: Callable[[], Any]) -> Callable[[], Any]:
    cuda = sys.modules["torch"].cuda
    call()  # compiles, which a capture can't
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        for _ in range(GRAPH_LENGTH):
            result = call()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def prepare(b: xb.Backend, work: Work, *, bare: bool) -> Measurement:
    framework = importlib.import_module(f".bare.{b.framework}", __package__)
    product = framework.bare_op(b, work.op) if bare else _in_mode(b, work)
    x, y = _operands(b, work)

    def check(result: Any) -> None:
        if tuple(result.shape) != (*work.shape[:-2], work.shape[-1]):
            raise WrongResult(f"the product has the shape {tuple(result.shape)}")
        some_rows = np.s_[..., :: -(-work.shape[-3] // 16), :]
        found, left, right = (b.to_numpy(t).astype(np.float64) for t in (result[some_rows], x[some_rows], y))
        exact = left @ right
        # Between the dtype's own error and the next coarser format's: TF32 would give 3e-4.
        if not np.linalg.norm(found - exact) <= (1e-5 if work.dtype == "float32" else 5e-3) * np.linalg.norm(
            exact
        ):
            raise WrongResult("the product doesn't match float64's")
        if not bare:
            alone, together = product(x[..., -1:, :], y), result[..., -1:, :]
            if b.to_numpy(alone).tobytes() != b.to_numpy(together).tobytes():
                raise WrongResult("the last row has other bits alone")

    call = framework.timed_call(product, x, y)
    return Measurement(_as_graph(call) if work.graph else call, check, synchronize_each=False)


def extra_memory(spec: str, work: Work) -> float | None:
    """The peak beyond the operands and the result, as a multiple of their size."""
    b = load_backend(spec)
    product, (x, y) = _in_mode(b, work), _operands(b, work)
    b.synchronize(product(x[:64], y))  # the framework's own start-up is not the product's
    peak = peak_bytes(b, partial(product, x, y))
    m, k, n = work.shape
    item = b.finfo(work.dtype).bits // 8
    return None if peak is None else max(0, peak - item * m * n) / (item * (m * k + k * n + m * n))


def _weigh(spec: str, name: str, works: list[Work]) -> list[dict[str, Any]]:
    found = []
    with Worker(defaults=False) as worker:
        for work in (sized for given in works for sized in (given, given.tenfold())):
            try:
                extra = worker.call(
                    in_worker.catching_failure, extra_memory, spec, work, limit=UNTIMED_SECONDS
                )
            except NoAnswer as error:
                extra = in_worker.Failure(error.status, "")
            failed = isinstance(extra, in_worker.Failure)
            outcome = extra.outcome if failed else "not measurable here" if extra is None else "ok"
            found.append({"label": work.label(name), "outcome": outcome, "extra": None if failed else extra})
    return found


def _summary(table: dict[str, Any], kinds: list[str | None]) -> str:
    ratios: dict[str, list[float]] = {}
    for kind, row in zip(kinds, table["rows"], strict=True):
        if kind:
            ratios.setdefault(kind, []).append(ratio(table, row, 1) or math.nan)
    means = [
        f"{kind}: {geometric_mean(found):.2f}×"
        for kind, found in ratios.items()
        if not math.isnan(sum(found))
    ]
    memory = [
        f"{entry['label']}: " + (f"{entry['extra']:.2f}×" if entry["outcome"] == "ok" else entry["outcome"])
        for entry in table["memory"]
    ]
    return (
        "Sizes are M×K×N, or B×M×K×N. Calls are timed back to back, against the bare framework's. "
        + (f"Geometric means — {'; '.join(means)}. " if means else "")
        + f"Extra memory, as a multiple of the operands and the result — {'; '.join(memory)}."
    )


def measure(specs: list[str] | None, *, quick: bool, repeats: int, time_limit: float) -> dict[str, Any]:
    rows, kinds, to_weigh = [], [], []
    with Bench(specs, repeats=repeats, time_limit=time_limit) as bench:
        bench.require_plain_names("invariant")
        for spec in bench.specs:
            name, device = bench.name(spec), bench.backends[spec]["device"]
            for_time, for_memory = (
                [w.quick_size() if quick else w for w in works] for works in _works(device)
            )
            for work in for_time:
                jobs = [Job(spec, partial(prepare, work=work, bare=bare)) for bare in (True, False)]
                rows.append(Row(work.label(name), jobs))
                averaged = device.startswith("cuda") and work.mode == "invariant"
                kinds.append(work.kind(name) if averaged else None)
            to_weigh.append((spec, name, for_memory))
        columns = [Column("native"), Column("in the mode", baseline=0)]
        table = bench.measure("invariant", "Cost of the batch-invariant modes", columns, rows)
    table["memory"] = [entry for arguments in to_weigh for entry in _weigh(*arguments)]
    table["note"] = _summary(table, kinds)
    return table

"""`xbackend bench ops`: each op and its gradient at a model's sizes, beside the framework's own call."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from statistics import median
from typing import Any

import xbackend as xb

from .._checks.judge import evaluate
from .._model.call import Call
from .._model.concrete import ConcreteCall
from .._model.dtypes import INEXACT
from .._model.nests import leaves
from .._results.bench_table import ratio
from .harness import Bench, Column, Job, Row, chosen, chosen_dtypes
from .in_worker import Measurement, WrongResult
from .op_calls import model_call, timed_ops, with_few_rows

# The goals that the summary counts by.
MOST_TIME, MOST_MEMORY = 1.5, 2
# Less than this is the call's own overhead.
_LEAST_SECONDS = 100e-6
# A process grows by huge pages.
_GRAIN_BYTES = 2**21
_NOTE = (
    "The native column is the framework's own call, as under +raw, and is timed whether or not it is right. "
    "A gradient's time includes the forward pass. MB is the peak beyond the arguments."
)


@lru_cache(maxsize=1)  # an op's four cells share the draws
def _drawn(op: str, dtype: str, quick: bool) -> ConcreteCall:
    return ConcreteCall.draw(model_call(op, dtype, quick=quick))


def _op(b: xb.Backend, concrete: ConcreteCall) -> Callable[..., Any]:
    """A call holds a key as text, which only its declaration reads."""
    name, spelling = concrete.call.op, concrete.call.spec.call
    return partial(spelling, b) if spelling and name in ("getitem", "setitem") else getattr(b, name)


def _forward(b: xb.Backend, concrete: ConcreteCall, tensors: list[Any]) -> Callable[[], Any]:
    args, kwargs = concrete.arguments(tensors)
    if concrete.call.op != "slice_update":
        return partial(_op(b, concrete), *args, **kwargs)
    cache, *rest = args

    def write_to_cache() -> Any:
        nonlocal cache
        cache = b.slice_update(cache, *rest, donate=True)  # type: ignore[misc]
        return cache

    return write_to_cache


def _gradient(b: xb.Backend, concrete: ConcreteCall, tensors: list[Any]) -> Callable[[], Any]:
    op = _op(b, concrete)
    floating = [
        at
        for at, operand in enumerate(concrete.operands)
        if operand.dtype in INEXACT and not operand.source.frozen
    ]

    def results(*primals: Any) -> list[Any]:
        given = dict(zip(floating, primals, strict=True))
        args, kwargs = concrete.arguments([given.get(at, x) for at, x in enumerate(tensors)])
        return [x for x in leaves(op(*args, **kwargs)) if b.dtype(x) in INEXACT]

    primals = [tensors[at] for at in floating]
    cotangents = [b.ones(tuple(x.shape), dtype=b.dtype(x)) for x in results(*primals)]
    b.synchronize(cotangents)
    return partial(b.vjp, results, primals, cotangents)


def _judge(b: xb.Backend, call: Call, gradient: bool, first_result: Any) -> None:
    outcome = evaluate(b, replace(with_few_rows(call), check="gradient" if gradient else "correctness"))
    if outcome.status != "pass":
        raise WrongResult(outcome.message)


def prepare(b: xb.Backend, op: str, dtype: str, *, gradient: bool, quick: bool, native: bool) -> Measurement:
    concrete, side = _drawn(op, dtype, quick), b.raw if native else b
    tensors = concrete.tensors(b)
    b.synchronize(tensors)
    call = (_gradient if gradient else _forward)(side, concrete, tensors)
    check = (lambda _: None) if native else partial(_judge, b, concrete.call, gradient)
    return Measurement(call, check, host=side.route(op, dtype) == "host")


def is_slow(own: dict[str, Any], ours: dict[str, Any]) -> bool:
    return bool(ours["seconds"] > max(MOST_TIME * own["seconds"], _LEAST_SECONDS))


def is_heavy(own: dict[str, Any], ours: dict[str, Any]) -> bool:
    return bool((ours["bytes"] or 0) > MOST_MEMORY * (own["bytes"] or 0) + _GRAIN_BYTES)


def _summary(table: dict[str, Any], groups: list[str]) -> str:
    lines = []
    for group in dict.fromkeys(groups):
        rows = [row for row, its in zip(table["rows"], groups, strict=True) if its == group]
        compared = [(row, times) for row in rows if (times := ratio(table, row, 1))]
        if not compared:
            continue
        slow, heavy = (sum(is_over(*row["cells"]) for row, _ in compared) for is_over in (is_slow, is_heavy))
        lines.append(
            f"{group}: {len(compared)} of {len(rows)} rows have both times, with the median ratio "
            f"{median(times for _, times in compared):.2f}; {slow} take over {MOST_TIME}× the time, "
            f"and {heavy} over {MOST_MEMORY}× the memory."
        )
    return " ".join([_NOTE, *lines])


def measure(
    specs: list[str] | None,
    ops: list[str] | None,
    dtypes: list[str] | None,
    *,
    quick: bool,
    repeats: int,
    time_limit: float,
) -> dict[str, Any]:
    ops, dtypes = chosen("--op", ops or timed_ops(), timed_ops()), chosen_dtypes(dtypes)
    rows, groups = [], []
    with Bench(specs, repeats=repeats, time_limit=time_limit, weigh=True) as bench:
        bench.require_plain_names("ops")
        for spec, dtype, op in [(spec, dtype, op) for spec in bench.specs for dtype in dtypes for op in ops]:
            call, group = model_call(op, dtype, quick=quick), f"{bench.name(spec)}, {dtype}"
            if dtype not in call.spec.dtypes:
                continue
            for gradient in (False, True) if call.spec.differentiable else (False,):
                cell = partial(prepare, op=op, dtype=dtype, gradient=gradient, quick=quick)
                jobs = [Job(spec, partial(cell, native=native)) for native in (True, False)]
                rows.append(Row(f"{group}: {op}" + ", gradient" * gradient, jobs))
                groups.append(group)
        table = bench.measure("ops", "Each op", [Column("native"), Column("xbackend", baseline=0)], rows)
    table["note"] = _summary(table, groups)
    return table

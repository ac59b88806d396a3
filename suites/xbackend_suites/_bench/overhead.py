"""`xbackend bench overhead`: what the library costs over the bare framework."""

import importlib
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import xbackend as xb

from .._model.errors import UsageError
from .bare import FRAMEWORKS
from .harness import Bench, Column, Job, Row
from .in_worker import Measurement, Prepare, WrongResult
from .transformer import Config, library_step

OPS = ("add", "matmul")
CONFIGS = (Config(width=64, batch=8, length=32), Config(width=128, batch=8, length=64))
QUICK_CONFIGS = (Config(width=16, batch=2, length=8),)

_NOTE = (
    "float32. MLX's calls include mx.eval. An operator's xbackend column is b.array_api's. "
    "A step is the forward pass, the backward pass and AdamW for a "
    "2-layer transformer: bare, with the framework's own layers and optimizer, uncompiled; "
    "through xbackend with donate=True."
)


def _bare_module(b: xb.Backend) -> ModuleType:
    return importlib.import_module(f".bare.{b.framework}", __package__)


def prepare_op(b: xb.Backend, op: str, *, bare: bool) -> Measurement:
    operands = np.random.default_rng(0).standard_normal((2, 4, 8, 8), dtype=np.float32)
    x, y = map(b.asarray, operands)
    b.synchronize(x, y)
    expected = getattr(np, op)(*operands.astype(np.float64))

    def check(result: Any) -> None:
        found = b.to_numpy(result)
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=1e-5):
            raise WrongResult(f"{op} doesn't match NumPy's")

    function = _bare_module(b).bare_op(b, op) if bare else getattr(b, op)
    return Measurement(_bare_module(b).timed_call(function, x, y), check, synchronize_each=False)


def _write(x: Any, y: Any) -> Any:
    x[1, 2, 3] = 1.0
    return x


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "x + y": lambda x, y: x + y,
    "x[1:3]": lambda x, y: x[1:3],
    "x[1, 2, 3] = 1.0": _write,
}


def prepare_operator(b: xb.Backend, code: str, *, bare: bool) -> Measurement:
    """The same code on the framework's tensors, or on `b.array_api`'s Arrays."""
    operands = np.random.default_rng(0).standard_normal((2, 4, 8, 8), dtype=np.float32)
    x, y = map(b.asarray if bare else b.array_api.asarray, operands)
    b.synchronize(x, y)
    operator = OPERATORS[code]
    expected = operator(*operands.copy())

    def check(result: Any) -> None:
        if not np.array_equal(b.to_numpy(result), expected):
            raise WrongResult(f"{code} doesn't match NumPy's")

    function = operator if bare else lambda x, y: operator(x, y).tensor
    return Measurement(_bare_module(b).timed_call(function, x, y), check, synchronize_each=False)


def prepare_step(b: xb.Backend, config: Config, *, bare: bool) -> Measurement:
    makers = [library_step, _bare_module(b).training_step]
    step = makers.pop(bare)(b, config)

    def check(first_loss: Any) -> None:
        # The later losses depend on every gradient and on the optimizer.
        twin = makers[0](b, config)
        ours = [float(b.to_numpy(loss)) for loss in (first_loss, step(), step())]
        theirs = [float(b.to_numpy(twin())) for _ in ours]
        if not (np.allclose(ours, theirs, rtol=0, atol=1e-4) and ours[-1] < ours[0]):
            raise WrongResult(f"the two steps don't train alike: their losses are {ours} and {theirs}")

    return Measurement(step, check)


def _row(label: str, spec: str, prepare: partial[Measurement]) -> Row:
    variants: list[Prepare] = [partial(prepare, bare=bare) for bare in (True, False)]
    return Row(label, [Job(spec, variant) for variant in variants])


def measure(specs: list[str] | None, *, quick: bool, repeats: int, time_limit: float) -> dict[str, Any]:
    with Bench(specs, repeats=repeats, time_limit=time_limit) as bench:
        rows = []
        for spec in bench.specs:
            if bench.backends[spec]["framework"] not in FRAMEWORKS:
                raise UsageError(f"{spec} has no bare code to be compared with; {', '.join(FRAMEWORKS)} have")
            name = bench.name(spec)
            rows += [_row(f"{name}: {op}, 4×8×8", spec, partial(prepare_op, op=op)) for op in OPS]
            rows += [
                _row(f"{name}: {code}", spec, partial(prepare_operator, code=code)) for code in OPERATORS
            ]
            for config in QUICK_CONFIGS if quick else CONFIGS:
                label = f"{name}: training step, width {config.width}, {config.batch}×{config.length} tokens"
                rows.append(_row(label, spec, partial(prepare_step, config=config)))
        columns = [Column("native"), Column("xbackend", baseline=0)]
        table = bench.measure("overhead", "Overhead of the library", columns, rows, _NOTE)
    return table

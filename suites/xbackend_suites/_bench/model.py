"""`xbackend bench model`: a whole model's time and memory, bare, through the library and in the modes."""

import importlib
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .harness import Bench, Column, Job, Row, chosen, chosen_dtypes
from .in_worker import Measurement, WrongResult
from .llama import Config, Llama, OnLibrary, initial_weights
from .transformer import Step

ON_CPU = Config(512, layers=4, heads=8, key_heads=2, hidden=1408, vocabulary=8192, batch=1, length=256)
ON_GPU = Config(2048, layers=8, heads=16, key_heads=4, hidden=5632, vocabulary=32000, batch=8, length=512)
QUICK = Config(32, layers=2, heads=4, key_heads=2, hidden=48, vocabulary=64, batch=2, length=8)
LONG_CONTEXT = 8192

_BARE_SIDES = ("native", "block")
_MODE_COLUMNS = {
    "invariant": Column("+invariant", baseline=1),
    "reproducible": Column("+reproducible", baseline=1),
    "block": Column("native in the block", baseline=0),
}
# How far from float32's a result may be. A slip in the model is off by a tenth or more.
_ALLOWED = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.05}
_NOTE = (
    "A Llama-style model. Prefill fills the cache and gives the last position's logits; decoding adds one "
    "token to that; a training step includes AdamW. MB is the peak beyond what was held before the call."
)


class Work(NamedTuple):
    """`stage` is prefill, decoding or training."""

    stage: str
    config: Config
    dtype: str

    def label(self, backend: str) -> str:
        size = f"width {self.config.width}, {self.config.batch}×{self.config.length} tokens"
        return f"{backend}, {self.dtype}: {self.stage}, {size}"


def _call(b: xb.Backend, work: Work, side: str) -> Step:
    """The work as a call, with the model's weights of its own."""
    stage, config, dtype = work
    drawn = initial_weights(replace(config, batch=0, length=0))  # so that all lengths share the draws
    weights = {name: b.astype(b.asarray(weight), dtype) for name, weight in drawn.items()}
    b.synchronize(weights)
    model: Llama
    if side in _BARE_SIDES:
        model = importlib.import_module(f".bare.{b.framework}_llama", __package__).Bare(b, config, weights)
    else:
        model = OnLibrary(b if side == "xbackend" else xb.get_backend(f"{b.name}+{side}"), config, weights)
    text = np.random.default_rng(1).integers(config.vocabulary, size=(config.batch, config.length + 1))
    prompt, targets, last = (b.asarray(ids.copy()) for ids in (text[:, :-1], text[:, 1:], text[:, -1:]))
    if stage == "training":
        return model.trainer(prompt, targets)
    shape = (config.batch, config.key_heads, config.length + 1, config.head_size)
    cache = [[b.zeros(shape, dtype=dtype) for _ in "kv"] for _ in range(config.layers)]

    def run(ids: Any, start: int) -> Any:
        b.synchronize(logits := model.next_logits(ids, cache, start), cache)
        return logits

    if stage == "prefill":
        return partial(run, prompt, 0)
    run(prompt, 0)
    return partial(run, last, config.length)


def _outcome(b: xb.Backend, work: Work, first: Any, call: Step) -> np.ndarray:
    """The logits; or by how much one step lowered the loss, which depends on every gradient."""
    found = b.to_numpy(first).astype(np.float64)
    return found - b.to_numpy(call()).astype(np.float64) if work.stage == "training" else found


@lru_cache(maxsize=16)
def _expected(b: xb.Backend, work: Work, side: str) -> np.ndarray:
    call = _call(b, work, side)
    return _outcome(b, work, call(), call)


def prepare(b: xb.Backend, work: Work, side: str) -> Measurement:
    """`side` is native, xbackend or one of the modes."""
    if side in _BARE_SIDES and not _has_kernels(b, work.dtype):
        raise xb.Unsupported(f"{b.framework} has no {work.dtype} matrix product on {b.device}")
    call = _call(b, work, side)
    if side == "block":
        call = partial(_in_block, call)

    def check(first: Any) -> None:
        other = "xbackend" if side == "native" else "native"
        expected = _expected(b, work._replace(dtype="float32"), other)
        error = np.linalg.norm(_outcome(b, work, first, call) - expected) / np.linalg.norm(expected)
        # A 16-bit loss has few digits to show a step in.
        if not error <= _ALLOWED[work.dtype] * (5 if work.stage == "training" else 1):
            raise WrongResult(f"the result is {error:.2g} of its size away from the {other} float32 model's")

    return Measurement(call, check, synchronize_each=False)


def _has_kernels(b: xb.Backend, dtype: str) -> bool:
    try:
        b.synchronize(b.raw.matmul(*[b.ones((2, 2), dtype=dtype)] * 2))
    except xb.Unsupported:
        return False
    return True


def _in_block(call: Step) -> Any:
    with xb.set_batch_invariant_mode(True):
        return call()


def works(device: str, dtypes: list[str], *, quick: bool) -> list[Work]:
    config = QUICK if quick else ON_CPU if device == "cpu" else ON_GPU
    stages = [(stage, config) for stage in ("prefill", "decoding", "training")]
    if config is ON_GPU:
        stages.append(("prefill", replace(config, batch=1, length=LONG_CONTEXT)))
    return [Work(*stage, dtype) for dtype in dtypes for stage in stages]


def measure(
    specs: list[str] | None,
    dtypes: list[str] | None,
    modes: list[str] | None,
    *,
    quick: bool,
    repeats: int,
    time_limit: float,
) -> dict[str, Any]:
    dtypes, modes = chosen_dtypes(dtypes), chosen("--mode", modes or [], _MODE_COLUMNS)
    columns = [Column("native"), Column("xbackend", baseline=0), *[_MODE_COLUMNS[mode] for mode in modes]]
    with Bench(specs, repeats=repeats, time_limit=time_limit, weigh=True) as bench:
        bench.require_plain_names("model")
        rows = [
            Row(
                work.label(bench.name(spec)),
                [
                    Job(spec, partial(prepare, work=work, side=side))
                    for side in ("native", "xbackend", *modes)
                ],
            )
            for spec in bench.specs
            for work in works(bench.backends[spec]["device"], dtypes, quick=quick)
        ]
        return bench.measure("model", "A whole model", columns, rows, _NOTE)

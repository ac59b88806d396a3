"""The Llama-style model that `bench model` times, written on the library. `bare/` has the same model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

import xbackend as xb

from .._model.dtypes import round_to
from .transformer import LEARNING_RATE, WEIGHT_DECAY, Step

EPS = 1e-5
ROPE_BASE = 10000.0

Weights = dict[str, Any]
# For each layer its keys and its values, as (batch, key heads, positions, head size).
Cache = list[list[Any]]


@dataclass(frozen=True)
class Config:
    """RMS norms, rotary positions, grouped heads, SwiGLU and tied embeddings."""

    width: int
    layers: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    batch: int
    length: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


class Llama(Protocol):
    """What the library's model and each bare one offer. They are made from `(b, config, weights)`."""

    def next_logits(self, ids: Any, cache: Cache, start: int) -> Any:
        """The last position's logits. `ids` stand at `start`, and their keys and values go into `cache`."""

    def trainer(self, ids: Any, targets: Any) -> Step: ...


@lru_cache(maxsize=1)
def initial_weights(config: Config) -> dict[str, np.ndarray]:
    """A linear weight is (out, in). They fit bfloat16, so that every dtype runs nearly the same model."""
    rng, width, keys = np.random.default_rng(0), config.width, config.key_heads * config.head_size
    block = {"query": (width, width), "key": (keys, width), "value": (keys, width), "out": (width, width)}
    block |= {"gate": (config.hidden, width), "up": (config.hidden, width), "down": (width, config.hidden)}
    matrices = {f"{layer}.{name}": size for layer in range(config.layers) for name, size in block.items()}
    weights = {
        name: round_to(rng.standard_normal(size, np.float32) / size[1] ** 0.5, "bfloat16").astype(np.float32)
        for name, size in {"tokens": (config.vocabulary, width), **matrices}.items()
    }
    norms = ["norm", *[f"{layer}.norm{number}" for layer in range(config.layers) for number in (1, 2)]]
    return weights | {name: np.ones(width, np.float32) for name in norms}


def rope_tables(config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and signed sines, for x × cos + (x with its halves swapped) × sin."""
    half = config.head_size // 2
    angles = np.outer(np.arange(config.length + 1), ROPE_BASE ** (-np.arange(half) / half))
    return np.hstack([np.cos(angles)] * 2), np.hstack([-np.sin(angles), np.sin(angles)])


class OnLibrary:
    def __init__(self, b: xb.Backend, config: Config, weights: Weights) -> None:
        self.b, self.config, self.weights = b, config, weights

    def _attend(self, w: Weights, layer: int, x: Any, cache: Cache | None, start: int) -> Any:
        b, (batch, length, _) = self.b, x.shape
        by_head = (batch, length, -1, self.config.head_size)
        q, k, v = (
            b.permute_dims(b.reshape(b.linear(x, w[f"{layer}.{name}"]), by_head), (0, 2, 1, 3))
            for name in ("query", "key", "value")
        )
        q, k = b.rope(q, ROPE_BASE, start), b.rope(k, ROPE_BASE, start)
        if cache is not None:
            pairs = zip(cache[layer], (k, v), strict=True)
            cache[layer] = [b.slice_update(held, new, start, 2, donate=True) for held, new in pairs]
            k, v = cache[layer] if start else (k, v)
        mixed = b.permute_dims(b.attention(q, k, v, causal=True), (0, 2, 1, 3))
        return b.linear(b.reshape(mixed, (batch, length, -1)), w[f"{layer}.out"])

    def _states(self, w: Weights, ids: Any, cache: Cache | None, start: int) -> Any:
        b = self.b
        x = b.embedding(w["tokens"], ids)
        for layer in range(self.config.layers):
            x = b.add(x, self._attend(w, layer, b.rms_norm(x, w[f"{layer}.norm1"], EPS), cache, start))
            h = b.rms_norm(x, w[f"{layer}.norm2"], EPS)
            gated = b.multiply(b.silu(b.linear(h, w[f"{layer}.gate"])), b.linear(h, w[f"{layer}.up"]))
            x = b.add(x, b.linear(gated, w[f"{layer}.down"]))
        return b.rms_norm(x, w["norm"], EPS)

    def next_logits(self, ids: Any, cache: Cache, start: int) -> Any:
        return self.b.linear(self._states(self.weights, ids, cache, start)[:, -1], self.weights["tokens"])

    def trainer(self, ids: Any, targets: Any) -> Step:
        b, optimizer, state = self.b, xb.AdamW(lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY), None

        def loss_of(w: Weights) -> Any:
            return b.cross_entropy(b.linear(self._states(w, ids, None, 0), w["tokens"]), targets)

        def step() -> Any:
            nonlocal state
            loss, grads = b.backward(loss_of, self.weights)
            self.weights, state = b.optimizer_step(optimizer, self.weights, grads, state, donate=True)
            b.synchronize(loss, self.weights, state)
            return loss

        return step

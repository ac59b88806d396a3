"""The training step that `bench overhead` times, written on the library. `bare/` has the same step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import xbackend as xb

Step = Callable[[], Any]
"""Trains once, and gives the loss before the update."""

LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Config:
    """A GPT-2 in small: pre-norm, learned positions, exact GELU, tied embeddings."""

    width: int
    batch: int
    length: int
    layers: int = 2
    heads: int = 4
    vocabulary: int = 256


def initial_weights(config: Config) -> dict[str, np.ndarray]:
    """Named as the bare models name them. A linear weight is (out, in)."""
    rng, width = np.random.default_rng(0), config.width
    matrices = {"tokens": (config.vocabulary, width), "positions": (config.length, width)}
    norms = ["norm"]
    for layer in range(config.layers):
        sizes = dict.fromkeys(("query", "key", "value", "out"), (width, width))
        sizes |= {"up": (4 * width, width), "down": (width, 4 * width)}
        matrices |= {f"blocks.{layer}.{name}": size for name, size in sizes.items()}
        norms += [f"blocks.{layer}.norm1", f"blocks.{layer}.norm2"]
    weights = {f"{name}.weight": rng.normal(0, 0.05, size) for name, size in matrices.items()}
    for name in norms:
        weights |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


def batch(config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Token ids, and the id that follows each."""
    ids = np.random.default_rng(1).integers(config.vocabulary, size=(config.batch, config.length + 1))
    return ids[:, :-1].copy(), ids[:, 1:].copy()


def library_step(b: xb.Backend, config: Config) -> Step:
    params = {name: b.asarray(weight) for name, weight in initial_weights(config).items()}
    ids, targets = map(b.asarray, batch(config))
    optimizer, state = xb.AdamW(lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY), None
    by_head = (config.batch, config.length, config.heads, config.width // config.heads)

    def block(x: Any, p: dict[str, Any], at: str) -> Any:
        h = b.layer_norm(x, p[at + "norm1.weight"], p[at + "norm1.bias"])
        q, k, v = (
            b.permute_dims(b.reshape(b.linear(h, p[at + name]), by_head), (0, 2, 1, 3))
            for name in ("query.weight", "key.weight", "value.weight")
        )
        mixed = b.reshape(b.permute_dims(b.attention(q, k, v, causal=True), (0, 2, 1, 3)), b.shape(x))
        x = b.add(x, b.linear(mixed, p[at + "out.weight"]))
        h = b.layer_norm(x, p[at + "norm2.weight"], p[at + "norm2.bias"])
        return b.add(x, b.linear(b.gelu(b.linear(h, p[at + "up.weight"])), p[at + "down.weight"]))

    def loss_of(p: dict[str, Any]) -> Any:
        x = b.add(b.embedding(p["tokens.weight"], ids), p["positions.weight"])
        for layer in range(config.layers):
            x = block(x, p, f"blocks.{layer}.")
        logits = b.linear(b.layer_norm(x, p["norm.weight"], p["norm.bias"]), p["tokens.weight"])
        return b.cross_entropy(logits, targets)

    def step() -> Any:
        nonlocal params, state
        loss, grads = b.backward(loss_of, params)
        params, state = b.optimizer_step(optimizer, params, grads, state, donate=True)
        b.synchronize(loss, params, state)
        return loss

    return step

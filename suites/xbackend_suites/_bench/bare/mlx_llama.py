"""The Llama-style model in MLX's own functions."""

from typing import Any

import mlx.core as mx
from mlx import nn, optimizers

import xbackend as xb

from ..llama import EPS, ROPE_BASE, Cache, Config, Weights
from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Step
from .mlx import use_device_of


class Bare:
    def __init__(self, b: xb.Backend, config: Config, weights: Weights) -> None:
        use_device_of(b)
        self.config, self.weights = config, weights

    def _attend(self, w: Weights, layer: int, x: Any, cache: Cache | None, start: int) -> Any:
        size, span = self.config.head_size, slice(start, start + x.shape[1])
        q, k, v = (
            (x @ w[f"{layer}.{name}"].T).reshape(*x.shape[:2], -1, size).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        q, k = (
            mx.fast.rope(t, size, traditional=False, base=ROPE_BASE, scale=1, offset=start) for t in (q, k)
        )
        if cache is not None:
            cache[layer][0][:, :, span], cache[layer][1][:, :, span] = k, v
            k, v = cache[layer] if start else (k, v)
        mask = None if start else "causal"
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=size**-0.5, mask=mask)
        return mixed.swapaxes(1, 2).reshape(x.shape) @ w[f"{layer}.out"].T

    def _states(self, w: Weights, ids: Any, cache: Cache | None, start: int) -> Any:
        x = w["tokens"][ids]
        for layer in range(self.config.layers):
            x = x + self._attend(w, layer, mx.fast.rms_norm(x, w[f"{layer}.norm1"], EPS), cache, start)
            h = mx.fast.rms_norm(x, w[f"{layer}.norm2"], EPS)
            x = x + (nn.silu(h @ w[f"{layer}.gate"].T) * (h @ w[f"{layer}.up"].T)) @ w[f"{layer}.down"].T
        return mx.fast.rms_norm(x, w["norm"], EPS)

    def next_logits(self, ids: Any, cache: Cache, start: int) -> Any:
        return self._states(self.weights, ids, cache, start)[:, -1] @ self.weights["tokens"].T

    def trainer(self, ids: Any, targets: Any) -> Step:
        optimizer = optimizers.AdamW(LEARNING_RATE, weight_decay=WEIGHT_DECAY, bias_correction=True)

        def loss_of(w: Weights) -> Any:
            logits = self._states(w, ids, None, 0) @ w["tokens"].T
            # As mlx-lm does: a 16-bit sum of the losses would stall.
            return nn.losses.cross_entropy(logits, targets).astype(mx.float32).mean()

        def step() -> Any:
            loss, grads = mx.value_and_grad(loss_of)(self.weights)
            self.weights = optimizer.apply_gradients(grads, self.weights)
            mx.eval(loss, self.weights, optimizer.state)
            return loss

        return step

"""The Llama-style model in Paddle's own functions."""

from typing import Any

import paddle
from paddle.nn import functional as F

import xbackend as xb

from ..llama import EPS, Cache, Config, Weights, rope_tables
from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Step


def _linear(x: Any, weight: Any) -> Any:
    return paddle.matmul(x, weight, transpose_y=True)


class Bare:
    def __init__(self, b: xb.Backend, config: Config, weights: Weights) -> None:
        paddle.set_device(b.device)
        self.config, self.weights, dtype = config, weights, weights["norm"].dtype
        self.cos, self.sin = (paddle.to_tensor(x).astype(dtype) for x in rope_tables(config))
        # A row for each query of the heads that share a key head.
        mask = paddle.triu(paddle.full((config.length, config.length), -float("inf")), 1)
        self.mask = paddle.tile(mask, (config.heads // config.key_heads, 1)).astype(dtype)

    def _norm(self, x: Any, name: str) -> Any:
        return x * paddle.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * self.weights[name]

    def _attend(self, layer: int, x: Any, cache: Cache | None, start: int) -> Any:
        w, size, span = self.weights, self.config.head_size, slice(start, start + x.shape[1])
        q, k, v = (
            _linear(x, w[f"{layer}.{name}"]).reshape((*x.shape[:2], -1, size)).transpose((0, 2, 1, 3))
            for name in ("query", "key", "value")
        )
        q, k = (t * self.cos[span] + paddle.concat(t.chunk(2, -1)[::-1], -1) * self.sin[span] for t in (q, k))
        if cache is not None:
            cache[layer][0][:, :, span], cache[layer][1][:, :, span] = k, v
            k, v = cache[layer] if start else (k, v)
        scores = _linear((q * size**-0.5).reshape((*k.shape[:2], -1, size)), k)
        mixed = paddle.matmul(F.softmax(scores if start else scores + self.mask), v).reshape(q.shape)
        return _linear(mixed.transpose((0, 2, 1, 3)).reshape(x.shape), w[f"{layer}.out"])

    def _states(self, ids: Any, cache: Cache | None, start: int) -> Any:
        w = self.weights
        x = F.embedding(ids, w["tokens"])
        for layer in range(self.config.layers):
            x = x + self._attend(layer, self._norm(x, f"{layer}.norm1"), cache, start)
            h = self._norm(x, f"{layer}.norm2")
            gated = F.silu(_linear(h, w[f"{layer}.gate"])) * _linear(h, w[f"{layer}.up"])
            x = x + _linear(gated, w[f"{layer}.down"])
        return self._norm(x, "norm")

    def next_logits(self, ids: Any, cache: Cache, start: int) -> Any:
        return _linear(self._states(ids, cache, start)[:, -1], self.weights["tokens"])

    def trainer(self, ids: Any, targets: Any) -> Step:
        for name, weight in self.weights.items():
            self.weights[name] = paddle.create_parameter(weight.shape, weight.dtype)
            self.weights[name].set_value(weight)
        optimizer = paddle.optimizer.AdamW(
            LEARNING_RATE, parameters=list(self.weights.values()), weight_decay=WEIGHT_DECAY
        )

        def step() -> Any:
            loss = F.cross_entropy(_linear(self._states(ids, None, 0), self.weights["tokens"]), targets)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
            return loss.detach()

        return step

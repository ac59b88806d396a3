"""The Llama-style model in torch's own functions."""

from typing import Any

import torch
from torch.nn import functional as F

import xbackend as xb

from ..llama import EPS, Cache, Config, Weights, rope_tables
from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Step


class Bare:
    def __init__(self, b: xb.Backend, config: Config, weights: Weights) -> None:
        self.config, self.weights = config, weights
        self.cos, self.sin = (torch.from_numpy(x).float().to(weights["norm"]) for x in rope_tables(config))

    def _norm(self, x: Any, name: str) -> Any:
        return F.rms_norm(x, x.shape[-1:], self.weights[name], EPS)

    def _attend(self, layer: int, x: Any, cache: Cache | None, start: int) -> Any:
        w, size, span = self.weights, self.config.head_size, slice(start, start + x.shape[1])
        q, k, v = (
            F.linear(x, w[f"{layer}.{name}"]).unflatten(-1, (-1, size)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        q, k = (t * self.cos[span] + t.roll(size // 2, -1) * self.sin[span] for t in (q, k))
        if cache is not None:
            cache[layer][0][:, :, span], cache[layer][1][:, :, span] = k, v
            k, v = cache[layer] if start else (k, v)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=not start, enable_gqa=True)
        return F.linear(mixed.transpose(1, 2).flatten(2), w[f"{layer}.out"])

    def _states(self, ids: Any, cache: Cache | None, start: int) -> Any:
        w = self.weights
        x = F.embedding(ids, w["tokens"])
        for layer in range(self.config.layers):
            x = x + self._attend(layer, self._norm(x, f"{layer}.norm1"), cache, start)
            h = self._norm(x, f"{layer}.norm2")
            gated = F.silu(F.linear(h, w[f"{layer}.gate"])) * F.linear(h, w[f"{layer}.up"])
            x = x + F.linear(gated, w[f"{layer}.down"])
        return self._norm(x, "norm")

    def next_logits(self, ids: Any, cache: Cache, start: int) -> Any:
        return F.linear(self._states(ids, cache, start)[:, -1], self.weights["tokens"])

    def trainer(self, ids: Any, targets: Any) -> Step:
        parameters = [weight.requires_grad_() for weight in self.weights.values()]
        optimizer = torch.optim.AdamW(parameters, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)

        def step() -> Any:
            logits = F.linear(self._states(ids, None, 0), self.weights["tokens"])
            loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten())
            del logits
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return step

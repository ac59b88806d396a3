"""The bare MLX calls, and the training step as an MLX user writes it."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx import nn, optimizers

import xbackend as xb

from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Config, Step, batch, initial_weights


def use_device_of(b: xb.Backend) -> None:
    mx.set_default_device(mx.cpu if b.device == "cpu" else mx.gpu)


def bare_op(b: xb.Backend, op: str) -> Callable[..., Any]:
    use_device_of(b)
    return getattr(mx, op)


def timed_call(function: Callable[..., Any], x: Any, y: Any) -> Step:
    def call() -> Any:
        mx.eval(result := function(x, y))
        return result

    return call


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)

    def __call__(self, x: Any) -> Any:
        h = self.norm1(x)
        by_head = (*x.shape[:2], self.heads, -1)
        q, k, v = (f(h).reshape(by_head).swapaxes(1, 2) for f in (self.query, self.key, self.value))
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=q.shape[-1] ** -0.5, mask="causal")
        x = x + self.out(mixed.swapaxes(1, 2).reshape(x.shape))
        return x + self.down(nn.gelu(self.up(self.norm2(x))))


class Model(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        self.positions = nn.Embedding(config.length, config.width)
        self.blocks = [Block(config.width, config.heads) for _ in range(config.layers)]
        self.norm = nn.LayerNorm(config.width)

    def __call__(self, ids: Any) -> Any:
        x = self.tokens(ids) + self.positions.weight
        for block in self.blocks:
            x = block(x)
        return self.tokens.as_linear(self.norm(x))


def training_step(b: xb.Backend, config: Config) -> Step:
    use_device_of(b)
    ids, targets = map(mx.array, batch(config))
    model = Model(config)
    model.load_weights([(name, mx.array(weight)) for name, weight in initial_weights(config).items()])
    optimizer = optimizers.AdamW(LEARNING_RATE, weight_decay=WEIGHT_DECAY, bias_correction=True)
    loss_and_grads = nn.value_and_grad(
        model, lambda: nn.losses.cross_entropy(model(ids), targets, reduction="mean")
    )

    def step() -> Any:
        loss, grads = loss_and_grads()
        optimizer.update(model, grads)
        mx.eval(loss, model.parameters(), optimizer.state)
        return loss

    return step

"""The bare Paddle calls, and the training step as a Paddle user writes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import paddle
from paddle import nn
from paddle.nn import functional as F

import xbackend as xb

from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Config, Step, batch, initial_weights

# The names that Paddle's own encoder layer has for ours.
_RENAMED = {
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "out": "self_attn.out_proj",
    "up": "linear1",
    "down": "linear2",
}


def bare_op(b: xb.Backend, op: str) -> Callable[..., Any]:
    return getattr(paddle, op)


def timed_call(function: Callable[..., Any], x: Any, y: Any) -> Step:
    return partial(function, x, y)


class Model(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.width
        self.tokens = nn.Embedding(config.vocabulary, width)
        self.positions = nn.Embedding(config.length, width)
        options = {"dropout": 0.0, "activation": "gelu", "normalize_before": True, "bias_attr": False}
        self.blocks = nn.LayerList(
            nn.TransformerEncoderLayer(width, config.heads, 4 * width, **options)
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.mask = paddle.triu(paddle.full((config.length, config.length), -float("inf")), 1)

    def forward(self, ids: Any) -> Any:
        x = self.tokens(ids) + self.positions.weight
        for block in self.blocks:
            x = block(x, self.mask)
        return paddle.matmul(self.norm(x), self.tokens.weight, transpose_y=True)


def training_step(b: xb.Backend, config: Config) -> Step:
    paddle.set_device(b.device)
    ids, targets = map(paddle.to_tensor, batch(config))
    model = Model(config)
    parameters = dict(model.named_parameters())
    for name, weight in initial_weights(config).items():
        layer = name.split(".")[-2]
        if layer in _RENAMED:  # Paddle's linear weight is (in, out).
            parameters[name.replace(layer, _RENAMED[layer])].set_value(weight.T.copy())
        else:
            parameters[name].set_value(weight)
    optimizer = paddle.optimizer.AdamW(
        LEARNING_RATE, parameters=model.parameters(), weight_decay=WEIGHT_DECAY
    )

    def step() -> Any:
        loss = F.cross_entropy(model(ids), targets)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.detach()

    return step

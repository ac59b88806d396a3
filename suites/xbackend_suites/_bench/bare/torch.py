"""The bare torch calls, and the training step as a torch user writes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

import xbackend as xb

from ..transformer import LEARNING_RATE, WEIGHT_DECAY, Config, Step, batch, initial_weights


def bare_op(b: xb.Backend, op: str) -> Callable[..., Any]:
    return getattr(torch, op)


def timed_call(function: Callable[..., Any], x: Any, y: Any) -> Step:
    return partial(function, x, y)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Any) -> Any:
        h = self.norm1(x)
        q, k, v = (
            f(h).unflatten(-1, (self.heads, -1)).transpose(1, 2) for f in (self.query, self.key, self.value)
        )
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Model(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        self.positions = nn.Embedding(config.length, config.width)
        self.blocks = nn.Sequential(*(Block(config.width, config.heads) for _ in range(config.layers)))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, ids: Any) -> Any:
        return F.linear(self.norm(self.blocks(self.tokens(ids) + self.positions.weight)), self.tokens.weight)


def training_step(b: xb.Backend, config: Config) -> Step:
    ids, targets = map(b.asarray, batch(config))
    model = Model(config).to(ids.device)
    model.load_state_dict(
        {name: torch.from_numpy(weight) for name, weight in initial_weights(config).items()}
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)

    def step() -> Any:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids).flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step

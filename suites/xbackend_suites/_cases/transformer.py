"""A two-layer transformer, written once for a backend and for the references."""

import math
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import xbackend as xb

from .._model.call import Call
from .._model.fills import constant, normal, positive, scaled
from .._model.inputs import Input, given_indices
from .._model.op import Op, register
from .._ops import OPS

WIDTH, HEADS, KEY_HEADS, FEED_FORWARD, VOCABULARY, LAYERS = 16, 2, 1, 24, 11, 2
HEAD = WIDTH // HEADS

TOKENS = given_indices([[3, 3, 0, 7, 9], [10, 0, 5, 1, 3]])
TARGETS = given_indices([[3, 0, 7, 9, -1], [0, 5, -1, 3, -1]])


def _parameters() -> dict[str, Input]:
    def matrix(rows: int, columns: int) -> Input:
        return Input((rows, columns), scaled(normal, columns**-0.5))

    gain = Input((WIDTH,), positive)
    layer = {
        "attention-norm": gain,
        "query": matrix(WIDTH, WIDTH),
        "key": matrix(KEY_HEADS * HEAD, WIDTH),
        "value": matrix(KEY_HEADS * HEAD, WIDTH),
        "out": matrix(WIDTH, WIDTH),
        "feed-forward-norm": gain,
        "gate": matrix(FEED_FORWARD, WIDTH),
        "up": matrix(FEED_FORWARD, WIDTH),
        "down": matrix(WIDTH, FEED_FORWARD),
    }
    layers = {f"{index}-{name}": source for index in range(LAYERS) for name, source in layer.items()}
    return {"embedding": matrix(VOCABULARY, WIDTH), **layers, "final-norm": gain}


def _loss(b: xb.Backend, p: dict[str, Any], tokens: Any, targets: Any) -> Any:
    batch, length = tokens.shape

    def heads(x: Any, weight: Any) -> Any:
        return b.permute_dims(b.reshape(b.linear(x, weight), (batch, length, -1, HEAD)), (0, 2, 1, 3))

    x = b.embedding(p["embedding"], tokens)
    for i in range(LAYERS):
        h = b.rms_norm(x, p[f"{i}-attention-norm"])
        q, k, v = (heads(h, p[f"{i}-{name}"]) for name in ("query", "key", "value"))
        mixed = b.permute_dims(b.attention(b.rope(q), b.rope(k), v, causal=True), (0, 2, 1, 3))
        x = b.add(x, b.linear(b.reshape(mixed, (batch, length, WIDTH)), p[f"{i}-out"]))
        h = b.rms_norm(x, p[f"{i}-feed-forward-norm"])
        gated = b.multiply(b.silu(b.linear(h, p[f"{i}-gate"])), b.linear(h, p[f"{i}-up"]))
        x = b.add(x, b.linear(gated, p[f"{i}-down"]))
    logits = b.linear(b.rms_norm(x, p["final-norm"]), p["embedding"])
    return b.cross_entropy(logits, targets, ignore_index=-1)


_REFERENCES: Any = SimpleNamespace(**{name: op.reference for name, op in OPS.items()})
_MODEL = register(
    "backward/transformer",
    Op("backward", lambda *args: _loss(_REFERENCES, *args), call=_loss, terms=lambda *_: WIDTH),
)


def _gradient(name: str, parameters: dict[str, Input], **fields: Any) -> Call:
    fields |= {"check": "gradient", "derivative": "backward", "cotangent": Input((), constant(1))}
    return Call("backward", [parameters, TOKENS, TARGETS], name=name, declared_as=_MODEL, **fields)


def whole_model() -> Iterator[Call]:
    """Every parameter at once: a dozen elements of each, and all of them along a random direction."""
    yield Call("backward", [_parameters(), TOKENS, TARGETS], name="transformer-loss", declared_as=_MODEL)
    for dtype in ("float32", "bfloat16"):
        yield _gradient("transformer", _parameters(), dtype=dtype, coordinates=12)


def element_by_element() -> Iterator[Call]:
    parameters = _parameters()
    for name, source in parameters.items():
        one = {key: replace(other, frozen=key != name) for key, other in parameters.items()}
        yield _gradient(f"transformer-{name}", one, coordinates=math.prod(source.lengths({})), profile="full")

"""Train a small transformer to reverse sequences: Muon and AdamW, a schedule, clipping, dropout, checkpoints.

python examples/train_transformer.py torch --checkpoint run.safetensors --stop-at 30
python examples/train_transformer.py mlx --checkpoint run.safetensors    # goes on from step 30
"""

import argparse
import math
from functools import partial
from pathlib import Path
from typing import Any

import xbackend as xb

Tensor = Nest = Any

SYMBOLS, LENGTH, BATCH = 8, 4, 16
LAYERS, WIDTH, HEADS = 2, 32, 2
DROPOUT, WARMUP = 0.1, 5
IGNORED = -100
# The first part of each seed, which keeps the streams of draws apart.
WEIGHTS, DATA, MASKS = range(3)


def new_run(b: xb.Backend, dtype: str, steps: int) -> Nest:
    """Everything that a checkpoint holds. Muon trains the hidden matrices, and AdamW the rest."""

    def matrix(rows: int, columns: int, *seed: int) -> Tensor:
        return b.astype(b.divide(b.normal((rows, columns), seed=(WEIGHTS, *seed)), math.sqrt(columns)), dtype)

    shapes = {
        "qkv": (3 * WIDTH, WIDTH),
        "out": (WIDTH, WIDTH),
        "up": (2 * WIDTH, WIDTH),
        "down": (WIDTH, 2 * WIDTH),
    }
    params = {
        "hidden": [
            {name: matrix(*shape, layer, at) for at, (name, shape) in enumerate(shapes.items())}
            for layer in range(LAYERS)
        ],
        "rest": {
            "symbols": matrix(SYMBOLS + 1, WIDTH, 0),
            "head": matrix(SYMBOLS, WIDTH, 1),
            "gain": b.ones(WIDTH, dtype=dtype),
        },
    }
    return {"steps": steps, "losses": [], "params": params, "states": dict.fromkeys(params)}


def batch(b: xb.Backend, step: int) -> tuple[Tensor, Tensor]:
    """Inputs "a b c | c b" and targets "- - - c b a"."""
    symbols = b.randint((BATCH, LENGTH), 0, SYMBOLS, seed=(DATA, step))
    answer = b.flip(symbols, axis=1)
    inputs = b.concat([symbols, b.full((BATCH, 1), SYMBOLS), answer[:, :-1]], axis=1)
    return inputs, b.concat([b.full_like(symbols, IGNORED), answer], axis=1)


def attend(b: xb.Backend, block: Nest, x: Tensor) -> Tensor:
    packed = b.reshape(b.linear(x, block["qkv"]), (*x.shape[:2], 3, HEADS, -1))
    q, k, v = b.unstack(b.permute_dims(packed, (2, 0, 3, 1, 4)))
    mixed = b.attention(b.rope(q, base=100.0), b.rope(k, base=100.0), v, causal=True)
    return b.linear(b.reshape(b.permute_dims(mixed, (0, 2, 1, 3)), b.shape(x)), block["out"])


def feed_forward(b: xb.Backend, block: Nest, x: Tensor) -> Tensor:
    return b.linear(b.gelu(b.linear(x, block["up"])), block["down"])


def loss_at(b: xb.Backend, step: int, params: Nest) -> Tensor:
    inputs, targets = batch(b, step)
    x = b.embedding(params["rest"]["symbols"], inputs)
    for layer, block in enumerate(params["hidden"]):
        for at, branch in enumerate((attend, feed_forward)):
            x = b.add(x, b.dropout(branch(b, block, b.rms_norm(x)), DROPOUT, seed=(MASKS, step, layer, at)))
    logits = b.linear(b.rms_norm(x, params["rest"]["gain"]), params["rest"]["head"])
    return b.cross_entropy(b.astype(logits, "float32"), targets, ignore_index=IGNORED)


def schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate: a linear warm-up, then a cosine."""
    return min((step + 1) / WARMUP, 1) * (1 + math.cos(math.pi * step / steps)) / 2


def train_step(b: xb.Backend, run: Nest) -> None:
    step, params, states = len(run["losses"]), run["params"], run["states"]
    loss, grads = b.backward(partial(loss_at, b, step), params)
    grads, _ = b.clip_grad_norm(grads, 1.0)
    share = schedule(step, run["steps"])
    for group, opt in (("hidden", xb.Muon(lr=0.05 * share)), ("rest", xb.AdamW(lr=0.02 * share))):
        params[group], states[group] = b.optimizer_step(
            opt, params[group], grads[group], states[group], donate=True
        )
    run["losses"].append(b.to_numpy(loss).item())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a small transformer to reverse sequences.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"], help="of a new run")
    parser.add_argument("--steps", type=int, default=100, help="of a new run")
    parser.add_argument("--stop-at", type=int, default=math.inf, help="stop early, after this step")
    parser.add_argument("--checkpoint", type=Path, help="resumed if it exists, and written at the end")
    options = parser.parse_args(argv)

    b = xb.get_backend(options.backend)
    resumed = options.checkpoint is not None and options.checkpoint.exists()
    run = b.load(options.checkpoint) if resumed else new_run(b, options.dtype, options.steps)
    for step in range(len(run["losses"]) + 1, min(run["steps"], options.stop_at) + 1):
        train_step(b, run)
        if step == 1 or step % 10 == 0:
            print(f"step {step:4}  loss {run['losses'][-1]:.4f}")
    if options.checkpoint is not None:
        b.save(options.checkpoint, run)


if __name__ == "__main__":
    main()

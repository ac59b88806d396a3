"""One layer, written once, inside each framework's own module, autograd and optimizer.

python examples/inside_a_module.py torch
python examples/inside_a_module.py mlx
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from typing import Any

import xbackend as xb

Tensor = Any
RATE = 5.0


def project(x: Tensor, basis: Tensor) -> Tensor:
    """The part of `x` that lies in the span of `basis`. MLX has no gradient of its own for this."""
    b = xb.backend_of(x)
    q = b.qr(basis).Q
    return b.linear(b.matmul(x, q), q)


def train_torch(x: Tensor, start: Tensor) -> Iterator[float]:
    import torch

    class Subspace(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.basis = torch.nn.Parameter(start)

        def forward(self, x: Tensor) -> Tensor:
            return project(x, self.basis)

    model = Subspace()
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    while True:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        yield loss.item()


def train_mlx(x: Tensor, start: Tensor) -> Iterator[float]:
    import mlx.core as mx
    from mlx import nn, optimizers

    class Subspace(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.basis = start

        def __call__(self, x: Tensor) -> Tensor:
            return project(x, self.basis)

    model = Subspace()
    optimizer = optimizers.SGD(learning_rate=RATE)
    loss_and_grads = nn.value_and_grad(model, lambda: nn.losses.mse_loss(model(x), x))
    while True:
        loss, grads = loss_and_grads()
        optimizer.update(model, grads)
        mx.eval(model.parameters())
        yield loss.item()


def train_paddle(x: Tensor, start: Tensor) -> Iterator[float]:
    import paddle

    class Subspace(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.basis = self.create_parameter(start.shape)
            self.basis.set_value(start)

        def forward(self, x: Tensor) -> Tensor:
            return project(x, self.basis)

    model = Subspace()
    optimizer = paddle.optimizer.SGD(RATE, parameters=model.parameters())
    while True:
        optimizer.clear_grad()
        loss = paddle.nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        yield loss.item()


def losses(b: xb.Backend, steps: int) -> list[float]:
    """Learn the plane in which some points of 6 dimensions lie."""
    points = b.linear(b.normal((64, 2), seed=0), b.qr(b.normal((6, 2), seed=1)).Q)
    start = b.normal((6, 2), seed=2)
    train = {"torch": train_torch, "mlx": train_mlx, "paddle": train_paddle}[b.framework]
    return list(islice(train(points, start), steps))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a framework's own module that calls xbackend.")
    parser.add_argument("backend", help="torch, mlx or paddle")
    for step, loss in enumerate(losses(xb.get_backend(parser.parse_args(argv).backend), 40), 1):
        if step == 1 or step % 10 == 0:
            print(f"step {step:4}  loss {loss:.6f}")


if __name__ == "__main__":
    main()

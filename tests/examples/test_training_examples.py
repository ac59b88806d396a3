import subprocess
import sys
from functools import cache

import inside_a_module
import numpy as np
import pytest
import train_transformer

import xbackend as xb

STEPS, PAUSE = 30, 24
NEXT = {"torch-cpu": "mlx-cpu", "mlx-cpu": "paddle-cpu", "paddle-cpu": "torch-cpu"}
# Rounding differences grow from step to step.
AGREEMENT = {"float32": 1e-4, "bfloat16": 3e-2}
in_each_dtype = pytest.mark.parametrize("dtype", AGREEMENT)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The losses of an unbroken run, and a checkpoint written on the way."""

    @cache
    def train(name, dtype):
        b, checkpoint = xb.get_backend(name), tmp_path_factory.mktemp("run") / "run.safetensors"
        run = train_transformer.new_run(b, dtype, STEPS)
        for step in range(STEPS):
            if step == PAUSE:
                b.save(checkpoint, run)
            train_transformer.train_step(b, run)
        assert {b.dtype(x) for x in xb.tree_leaves(run["params"])} == {dtype}
        return run["losses"], checkpoint.read_bytes()

    return train


@in_each_dtype
def test_the_loss_falls_below_chance_along_the_same_curve(b, dtype, trained):
    losses, _ = trained(b.name, dtype)
    assert np.mean(losses[-5:]) < 0.8 * np.log(train_transformer.SYMBOLS) < losses[0]
    np.testing.assert_allclose(losses, trained(NEXT[b.name], "float32")[0], rtol=AGREEMENT[dtype])


@in_each_dtype
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_checkpoint_is_resumed(b, dtype, elsewhere, trained, tmp_path):
    losses, saved = trained(b.name, dtype)
    checkpoint = tmp_path / "run.safetensors"
    checkpoint.write_bytes(saved)
    train_transformer.main([NEXT[b.name] if elsewhere else b.name, "--checkpoint", str(checkpoint)])
    resumed = b.load(checkpoint)
    assert resumed["states"]["hidden"]["step"] == STEPS
    np.testing.assert_allclose(resumed["losses"], losses, rtol=AGREEMENT[dtype] if elsewhere else 0)


@in_each_dtype
def test_a_reproducible_run_may_move_between_frameworks(dtype, tmp_path):
    def weights_after(*legs):
        checkpoint = tmp_path / f"{len(legs)}.safetensors"
        for name, stop in legs:
            options = f"{name}+reproducible --dtype {dtype} --steps 10 --stop-at {stop}".split()
            train_transformer.main([*options, "--checkpoint", str(checkpoint)])
        b = xb.get_backend("torch-cpu")
        return [b.to_numpy(x).tobytes() for x in xb.tree_leaves(b.load(checkpoint)["params"])]

    assert weights_after(("mlx-cpu", 1), ("paddle-cpu", 2), ("torch-cpu", 3)) == weights_after(
        ("torch-cpu", 3)
    )


def test_a_layer_trains_inside_each_frameworks_module(b):
    losses = inside_a_module.losses(b, 40)
    assert losses[-1] < 1e-3 * losses[0]
    expected = inside_a_module.losses(xb.get_backend(NEXT[b.name]), 40)
    np.testing.assert_allclose(losses, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("example", "options"), [(inside_a_module, []), (train_transformer, ["--stop-at", "10"])]
)
def test_the_examples_run_as_scripts(example, options):
    command = [sys.executable, example.__file__, "mlx-cpu", *options]
    assert "step   10  loss" in subprocess.run(command, check=True, capture_output=True, text=True).stdout

"""A probe is tried once, and sees the kernels whatever its asker is in the middle of."""

import torch

import xbackend as xb
from xbackend._core.probe import Probe


def test_it_is_tried_once_for_each_backend_and_argument(b):
    tried = []
    probe = Probe(lambda b, n: tried.append((b.name, n)) or n)
    assert [probe(one, n) for one in (b, b.raw, b) for n in (1, 2, 1)] == [1, 2, 1] * 3
    assert tried == [(b.name, 1), (b.name, 2), (b.raw.name, 1), (b.raw.name, 2)]


def test_it_is_apart_from_torchs_contexts_and_from_interception():
    @Probe
    def surroundings(b):
        x = b.ones((2, 2)).requires_grad_()
        try:
            # A batch-invariant block refuses this.
            integers = (torch.ones(1, 1, dtype=torch.int64) @ torch.ones(1, 1, dtype=torch.int64)).item()
        except ValueError:
            integers = None
        return (x @ x).dtype, (x @ x).requires_grad, integers

    with torch.inference_mode(), torch.autocast("cpu"), xb.set_batch_invariant_mode():
        assert surroundings(xb.get_backend("torch-cpu")) == (torch.float32, True, 1)

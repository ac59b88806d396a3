"""How much the host holds at once, by NumPy's own count."""

import tracemalloc

import numpy as np
import pytest

import xbackend as xb
from xbackend._ops import random


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_save_holds_one_tensor_at_a_time(b, tmp_path):
    weights = [b.full(2**18, float(at)) for at in range(8)]
    assert peak_bytes(lambda: b.save(tmp_path / "saved", weights)) < 1.2 * 2**20
    assert [b.to_numpy(x)[-1] for x in b.load(tmp_path / "saved")] == list(range(8))


@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_a_draw_holds_little_but_its_result(draw):
    b = xb.get_backend("torch-cpu")
    assert peak_bytes(lambda: getattr(b, draw)(2**20, seed=0)) < 1.25 * 2**22


def test_a_draw_in_pieces_is_the_generators_one_stream():
    b, count = xb.get_backend("torch-cpu"), 2 * random._DRAWS_AT_ONCE + 1

    def generator():
        return np.random.RandomState(np.random.PCG64([1, 7, 0]))

    real, imag = generator().standard_normal((2, count)) * 0.5**0.5
    assert np.array_equal(b.normal(count, seed=7, dtype="complex128"), real + 1j * imag)
    assert np.array_equal(b.uniform(count, seed=7, dtype="float64"), generator().uniform(size=count))
    assert np.array_equal(b.randint(count, 0, 9, seed=7), generator().randint(0, 9, count))


def test_reading_a_batch_on_paddle_keeps_no_copy_of_the_dataset():
    b = xb.get_backend("paddle-cpu")
    dataset = b.reshape(b.arange(2**16), (256, 256))
    for view, first in ((dataset[3], [768, 769]), (dataset[:, 3], [3, 259])):
        array = b.to_numpy(view)
        assert array[:2].tolist() == first
        assert array.base is None or array.base._holder_size() < 2**14

"""The real and imaginary parts of an empty tensor are tensors like any other."""

import pytest


@pytest.mark.parametrize("shape", [(0,), (0, 5, 5), (2, 0, 3), (0, 1, 4, 2)])
def test_they_take_a_new_axis_and_have_a_gradient(b, shape):
    def pairs(z):
        return b.stack([b.real(z), b.imag(z)], axis=-1)

    z = b.zeros(shape, dtype="complex64")
    # A damaged heap shows only at a later allocation.
    for _ in range(50):
        assert b.shape(pairs(z)) == (*shape, 2)
    slope = b.backward(lambda z: b.sum(pairs(z)), z)[1]
    assert (b.shape(slope), b.dtype(slope)) == (shape, "complex64")


def test_the_stft_of_no_signals_comes_in_pairs(b):
    for _ in range(50):
        assert b.shape(b.stft(b.zeros((0, 9)), 8, return_complex=False)) == (0, 5, 5, 2)

"""The padded product's probe, against a BLAS that is known to stray."""

from functools import reduce

import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend._modes.padded import PaddedProduct
from xbackend.adapters._torch.backend import TorchBackend


def straying_matmul(b):
    """Adds in order, except in one element of a product with an odd number of columns."""

    def matmul(left, right):
        terms = b.to_host(left)[:, :, None] * b.to_host(right)[None]
        out = np.cumsum(terms, 1)[:, -1].copy()
        if out.shape[1] % 2:
            paired = terms[1, :, 0].copy()
            paired[0:-1:2] += paired[1::2]
            paired[1::2] = 0
            out[1, 0] = np.cumsum(paired)[-1]
        return b.from_host(out)

    return matmul


@pytest.mark.parametrize("shape", [(2, 111), (4, 37)], ids=str)
def test_one_stray_element_of_a_short_product_is_noticed(shape):
    b, (rows, columns) = xb.get_backend("torch-cpu"), shape
    product = PaddedProduct(b, "float32")
    product._matmul, product._chunk = straying_matmul(b), lambda: 128
    ways = {depth: product._find_way((rows, depth), columns, False) for depth in range(6, 40)}
    assert [depth for depth, (_, more_columns, *_) in ways.items() if not more_columns] == []


def test_a_blas_with_another_kernel_for_short_sums_gets_them_padded():
    b = xb.get_backend("torch-cpu")

    def matmul(left, right):
        terms = b.to_host(left)[:, :, None] * b.to_host(right)[None]
        return b.from_host(np.cumsum(terms if terms.shape[1] == 128 else terms[:, ::-1], 1)[:, -1].copy())

    product = PaddedProduct(b, "float32")
    product._matmul, product._chunk = matmul, lambda: 128
    left, right = b.normal((3, 200), seed=0), b.normal((200, 5), seed=1)
    way = product._find_way((3, 200), 5, False)
    assert way == (0, 0, 128, 56)
    assert product._multiply_by(left, right, False, way).equal(product._multiply_by_tiles(left, right, False))


@pytest.mark.parametrize("transposed", [False, True])
def test_decoding_is_probed_once_for_a_tile_of_lengths(b, transposed):
    product, shapes = PaddedProduct(b, "float32"), set()
    if not product._chunk():
        pytest.skip("this processor's BLAS has no reference kernel")
    way_for = product._way_for
    product._way_for = lambda *shape: shapes.add(shape) or way_for(*shape)
    cache = b.normal((2, 192, 16), seed=0)
    for length in (129, 130, 191, 192):
        left, right = b.normal((2, 4, 16 if transposed else length), seed=1), cache[:, :length]
        expected = product._multiply_by_tiles(left, right, transposed)
        assert b.to_numpy(product(left, right, transposed)).tobytes() == b.to_numpy(expected).tobytes()
    assert len(shapes) == 1


@pytest.mark.parametrize("transposed", [False, True])
def test_a_very_long_sum_is_probed_by_its_chunks(b, transposed):
    product, depths = PaddedProduct(b, "float32"), set()
    if not (chunk := product._chunk()):
        pytest.skip("this processor's BLAS has no reference kernel")
    way_for = product._way_for
    product._way_for = lambda shape, *rest: depths.add(shape[-1]) or way_for(shape, *rest)
    left, right = b.normal((2, 65 * chunk + 7), seed=0), b.normal((3, 65 * chunk + 7), seed=1)
    right = right if transposed else b.matrix_transpose(right)
    expected = product._multiply_by_tiles(left, right, transposed)
    assert b.to_numpy(product(left, right, transposed)).tobytes() == b.to_numpy(expected).tobytes()
    assert depths == {chunk, 7}


@pytest.mark.parametrize(("cut", "chunk"), [(None, 4096), (256, 384)])
def test_only_a_blas_that_never_cuts_a_sum_gets_long_chunks(cut, chunk):
    def matmul(left, right):
        parts = zip(left.split(cut or 10**6, 1), right.split(cut or 10**6), strict=True)
        return sum(reduce(torch.add, map(torch.outer, x.T, y)) for x, y in parts)

    class OtherBlas(TorchBackend):
        def _natives(self):
            return {**super()._natives(), "matmul": matmul}

    assert PaddedProduct(OtherBlas("cpu"), "float32")._chunk() == chunk

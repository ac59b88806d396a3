"""`linear` in bfloat16 under `+invariant`, which may run on the processor's own instructions."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from mode_helpers import bits, normal

import xbackend as xb
from xbackend.adapters._torch.backend import TorchBackend

ROWS = (slice(0, 1), slice(68, 70), slice(3, 20), slice(1, 66))


def cancelling(rows, columns, depth):
    """Operands whose product is rounding error alone, which 8 bits would otherwise hide."""
    x, weight, half = normal(rows, depth), normal(columns, depth, seed=1), depth // 2
    x *= np.geomspace(2.0**-8, 1, depth, dtype=np.float32)
    x[:, half:], weight[:, half:] = 0, 0
    x[:, -half:], weight[:, -half:] = x[:, :half][:, ::-1], -weight[:, :half][:, ::-1]
    return torch.from_numpy(x).bfloat16(), torch.from_numpy(weight).bfloat16()


def assert_invariant(linear, depth):
    x, weight = cancelling(70, 67, depth)
    whole = linear(x, weight)
    assert whole.count_nonzero() > whole.numel() / 4
    for rows in ROWS:
        assert linear(x[rows], weight).equal(whole[rows])
        assert linear(x[rows], weight[66:]).equal(whole[rows, 66:])
        assert linear(x[rows], weight.T.contiguous().T).equal(whole[rows])
    assert linear(x[5], weight).equal(whole[5])
    assert linear(x.view(2, 35, depth), weight).equal(whole.view(2, 35, 67))


@pytest.fixture
def invariant():
    return xb.get_backend("torch-cpu+invariant")


@pytest.mark.parametrize("depth", [201, 576, 1408])
def test_a_row_has_the_same_bits_in_any_batch(invariant, depth):
    assert_invariant(invariant.linear, depth)


@pytest.mark.parametrize("training", [False, True])
def test_in_the_block_a_layer_has_the_same_bits_whichever_kernel_torch_picks(training):
    (x, weight), bias = cancelling(70, 67, 576), torch.zeros(67, dtype=torch.bfloat16)
    weight.requires_grad_(training)
    apart = x.view(2, 35, -1).transpose(0, 1)
    with xb.set_batch_invariant_mode(True):
        assert_invariant(torch.nn.functional.linear, 576)
        expected = x @ weight.T
        for given in (None, bias):
            assert torch.nn.functional.linear(x, weight, given).equal(expected)
            assert (
                torch.nn.functional.linear(apart, weight, given).transpose(0, 1).flatten(0, 1).equal(expected)
            )


def test_the_number_of_threads_changes_nothing(invariant):
    operands, before, results = cancelling(130, 300, 2100), torch.get_num_threads(), set()
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            results.add(bits(invariant, invariant.linear(*operands)))
    finally:
        torch.set_num_threads(before)
    assert len(results) == 1


def test_gradients_are_right_and_feel_neither_the_batch_nor_padding(invariant):
    def gradients(x, weight, g):
        return invariant.vjp(invariant.linear, (x, weight), g)[1]

    (g, columns), x = cancelling(70, 96, 1100), torch.from_numpy(normal(70, 96)).bfloat16()
    of_x, of_weight = gradients(x, columns.T, g)
    torch.testing.assert_close(of_x.double(), g.double() @ columns.T.double(), atol=1e-5, rtol=0)
    torch.testing.assert_close(of_weight, (g.double().T @ x.double()).bfloat16())
    for rows in ROWS:
        assert gradients(x[rows], columns.T, g[rows])[0].equal(of_x[rows])

    g, x = (lines.T for lines in cancelling(64, 64, 600))
    padded_g, padded_x = (torch.nn.functional.pad(rows, (0, 0, 0, 600)) for rows in (g, x))
    assert gradients(padded_x, x[:64], padded_g)[1].equal(gradients(x, x[:64], g)[1])


@pytest.mark.parametrize(
    "context", [nullcontext, torch.inference_mode, lambda: torch.autocast("cpu", torch.half)]
)
def test_one_row_stays_apart_from_anothers_nan(invariant, context):
    x, weight = cancelling(9, 5, 65)
    clean = invariant.linear(x, weight)
    x[1::2] = torch.inf
    with context():
        assert invariant.linear(x, weight)[::2].equal(clean[::2])


def test_it_traces_without_a_break(invariant):
    x, weight = (torch.from_numpy(normal(rows, 96)).bfloat16() for rows in (3, 5))
    traced = torch.compile(invariant.linear, backend="eager", fullgraph=True)
    assert traced(x, weight).equal(invariant.linear(x, weight))


def with_kernel(kernel):
    """+invariant on a processor whose bfloat16 product is `kernel`, and the shapes that this was given."""
    shapes = []

    def matmul(x, y):
        if x.dtype != torch.bfloat16:
            return x @ y
        shapes.append(tuple(x.shape))
        return kernel(x.float(), y.float()).bfloat16()

    class OtherProcessor(TorchBackend):
        def _natives(self):
            return {**super()._natives(), "matmul": matmul}

        def _has_bfloat16_products(self):
            return True

    return OtherProcessor("cpu", "invariant"), shapes


def in_order(x, y, step=1):
    return torch.from_numpy(np.cumsum((x[:, :, None] * y).numpy()[:, ::step], 1)[:, -1].copy())


def backwards(x, y):
    return in_order(x.roll(7, 1), y.roll(7, 0), -1)


def test_few_rows_are_padded_where_they_have_a_kernel_of_their_own():
    b, shapes = with_kernel(lambda x, y: in_order(x, y) if len(x) >= 4 else backwards(x, y))
    assert_invariant(b.linear, 201)
    b.linear(*cancelling(1, 1, 201))
    assert shapes[-1] == (4, 201)


def test_gradients_through_the_instructions_on_any_processor():
    b, shapes = with_kernel(in_order)
    x, weight, g = (
        torch.from_numpy(normal(*shape)).bfloat16() for shape in ((2, 3, 96), (70, 96), (2, 3, 70))
    )
    of_x, of_weight = b.vjp(b.linear, (x, weight), g)[1]
    assert {96, 70} <= {depth for _, depth in shapes}
    torch.testing.assert_close(of_x, (g.double() @ weight.double()).bfloat16())
    torch.testing.assert_close(of_weight, (g.flatten(0, 1).double().T @ x.flatten(0, 1).double()).bfloat16())


def test_a_kernel_that_varies_within_a_tile_gives_way_to_float32():
    b, shapes = with_kernel(lambda x, y: torch.cat([in_order(x[:-1], y), backwards(x[-1:], y)]))
    assert_invariant(b.linear, 201)
    assert set(shapes) == {(64, 201)}

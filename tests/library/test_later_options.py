"""Code that was written against an op's released signature keeps working when the op gets an option."""

import numpy as np
import pytest
from library_helpers import assert_near

import xbackend as xb
from xbackend.repairs import Repair


def windowed(b):
    q = b.normal((1, 2, 5, 4), seed=0)
    return b.attention(q, q, q, window=2)


def test_a_plug_ins_method_serves_the_composed_default(b):
    calls = []

    class Released(type(b)):
        def attention(self, q, k, v, mask=None, causal=False, scale=None):
            calls.append(mask)
            return b.attention(q, k, v, mask, causal, scale)

        def cross_entropy(self, logits, targets, ignore_index=-100, reduction="mean"):
            pytest.fail("it knows no label_smoothing")

    plug_in = Released()
    assert_near(windowed(plug_in), windowed(b))
    assert_near(plug_in.cross_entropy(b.zeros((1, 2)), b.asarray([0]), label_smoothing=0.5), np.log(2))
    assert calls or b.framework != "torch"


def test_a_plug_in_that_has_the_options_gets_them():
    b = xb.get_backend("torch-cpu")

    class Newer(type(b)):
        def attention(self, q, k, v, mask=None, causal=False, scale=None, *, window=None, softcap=None):
            return b.full((), window)

    assert windowed(Newer()) == 2


def test_a_users_kernel_gets_an_option_only_if_it_can_take_it(b):
    released = b.with_ops(
        attention=lambda q, k, v, mask=None, causal=False, scale=None: b.attention(
            q, k, v, mask, causal, scale
        )
    )
    assert_near(windowed(released), windowed(b))
    assert windowed(b.with_ops(attention=lambda *args, **options: options)) == {"window": 2}


def test_a_repair_of_the_released_arguments_is_accepted():
    assert Repair("rope", lambda site, x, base, offset, interleaved: x, fault="none").ops == ("rope",)


def test_an_option_at_its_default_takes_the_usual_way_and_a_mistake_names_the_op(b):
    q = b.ones((1, 1, 2, 2))
    assert_near(b.raw.attention(q, q, q, window=None), np.ones((1, 1, 2, 2)))
    with pytest.raises(xb.Unsupported, match="no attention of its own with these options"):
        b.raw.attention(q, q, q, window=1)
    with pytest.raises(ValueError, match=r"^attention\(float32 .*window must be positive"):
        b.attention(q, q, q, window=0)
    with pytest.raises(TypeError, match=r"^rope\(\) got an unexpected"):
        b.rope(q, frequencies=[1.0], position=1)


@pytest.mark.parametrize("options", [{"window": 3}, {"softcap": 2.0, "causal": True}])
def test_decoding_and_left_padding_change_no_bit_in_a_mode(b, options):
    b = xb.get_backend(f"{b.name}+invariant")
    q, k, v = (b.normal((1, 2, 9, 8), seed=seed) for seed in range(3))
    whole = b.to_numpy(b.attention(q, k, v, **options))
    last = b.attention(b.getitem(q, (..., slice(8, 9), slice(None))), k, v, **options)
    padded = b.attention(
        *[b.pad(x, ((0, 0), (0, 0), (5, 0), (0, 0))) for x in (q, k, v)],
        b.greater(b.arange(14), 4),
        **options,
    )
    assert np.array_equal(b.to_numpy(last), whole[:, :, 8:]) and np.array_equal(
        b.to_numpy(padded)[:, :, 5:], whole
    )

"""Kinds of fault that several frameworks have, each for a reason of its own."""

from collections.abc import Callable

from .cause import Kind
from .traits import Fault

CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
FOURIER = "fft ifft rfft irfft hfft ihfft fftn ifftn rfftn irfftn stft"
POOLS = "max_pool1d max_pool2d avg_pool1d avg_pool2d"

# Like terms, added one after another, all round the same way.
DRIFTING_SUM = Kind(
    "",
    ("wrong",),
    dtypes=("float32", "float16"),
    when=lambda fault: fault.most_terms >= 2**14 and 0 < fault.relative_gap < 0.02,
)
INFINITY_TIMES_ZERO = Kind("", ("gradient", "not-finite"), says=" is nan, expected -?0[ ;]")
NAN_BEHIND_A_MASK = Kind("attention", ("value", "not-finite", "wrong"))
# It is found from the results, whose rounding is in the exponent.
LOST_RUNNING_GRADIENT = Kind("logcumsumexp", ("gradient", "wrong"), unless=("long",))
ROUNDED_PLACE = Kind("quantile", ("gradient", "slight"), dtypes=("float32",))
PAST_INT32 = Kind("", ("extreme", "raised"), says="incompatible function arguments|exceeds int32 range")
ZERO_SIGN = r" is -?0([-+]0j)?, expected -?0([-+]0j)? "


def with_option(name: str) -> Callable[[Fault], bool]:
    return lambda fault: bool(fault.call.kwargs.get(name))


def named(*names: str) -> Callable[[Fault], bool]:
    """For a transform, whose cases are programs."""
    return lambda fault: fault.call.name.startswith(names)


def has_huge_scores(fault: Fault) -> bool:
    q, k = fault.arrays[:2]
    return bool(abs(q).max(initial=0) * abs(k).max(initial=0) > 2**12)

"""MLX's faults in special functions, activations and further statistics."""

from ...._core.dtypes import HALVES, SINGLE
from ...._core.layer import Layer, Repair
from ...._core.replacements import argument, composed
from ...._transforms.gradient_rule import gradient_rule
from ..tracing import in_a_transform

FUNCTIONS = [
    Repair(
        "erf",
        composed,
        HALVES + SINGLE,
        fault="its error is absolute, so small results are lost",
        case="erf/correctness/float32/plain",
    ),
    Repair(
        "erfinv",
        composed,
        ("float64",),
        fault="float64 is computed in float32",
        case="erfinv/correctness/float64/plain",
    ),
    Repair(
        "elu",
        composed,
        fault="exp(x) − 1 cancels near 0, and makes NaN of a large element's gradient",
        case="elu/gradient/float32/large",
    ),
    # These bodies are written for their values.
    Layer(("erf", "erfinv", "lgamma", "elu"), gradient_rule, when=in_a_transform),
    Repair(
        "leaky_relu",
        composed,
        when=argument("negative_slope", "is not between 0 and 1", lambda slope: not 0 < slope < 1),
        fault="it takes the larger of x and slope × x",
        case="leaky_relu/correctness/float32/steep",
    ),
    Repair(
        "binary_cross_entropy_with_logits",
        composed,
        fault="the sum is kept in 16 bits, and there is no pos_weight",
        case="binary_cross_entropy_with_logits/correctness/float16/mean-like-terms-n",
    ),
    Repair(
        "logcumsumexp",
        composed,
        fault="the running value is kept in 16 bits, and the gradient is lost for large inputs",
        case="logcumsumexp/correctness/float16/long-n",
    ),
]

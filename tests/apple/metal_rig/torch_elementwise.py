"""How torch launches its elementwise kernels on MPS, after BinaryKernel.mm and UnaryKernel.mm.

A rule takes the GPU, a blank array like the result, and the operator's arguments. It gives None where this
release has no kernel of its own, and so uses MPSGraph.
"""

from functools import partial

import numpy as np

from .gpu import blank, ceil_div, dense

# Each dtype's name in a kernel's, and its number in torch.
_TYPES = {"float32": ("float", 6), "float16": ("half", 5), "bfloat16": ("bfloat", 15), "bool": ("bool", 11)}
_TYPES |= {"complex64": ("float2", 9), "uint8": ("uchar", 0), "int8": ("char", 1), "int16": ("short", 2)}
_TYPES |= {"int32": ("int", 3), "int64": ("long", 4)}
_UNARY = "acos asin atan cos cosh erf exp expm1 log log10 log1p log2 neg reciprocal relu round rsqrt sigmoid"
_BINARY = "atan2 copysign eq fmod ge gt hypot le logaddexp lt maximum minimum mul ne nextafter remainder"


def type_name(x):
    return _TYPES[x.dtype.name][0]


def _spread(x, out):
    """An operand in the result's shape. A Python number comes in single precision."""
    x = np.asarray(x)
    narrow = {"float64": np.float32, "complex128": np.complex64}.get(x.dtype.name, x.dtype)
    return dense(np.broadcast_to(x.astype(narrow, copy=False), out.shape))


def _unary(kernel, gpu, out, x):
    name = f"{kernel}_dense_{type_name(out)}_{type_name(x)}"
    if not gpu.has(name):
        return None
    gpu.run_each(name, ceil_div(x.size, 4), output=out, input=dense(x), numel=x.size)
    return out


def _abs(gpu, out, x):
    return _unary("abs", gpu, blank(x.shape, x.dtype), x).real


def _binary(kernel, gpu, out, x1, x2, *, alpha=1):
    first, second = _spread(x1, out), _spread(x2, out)
    common = out if out.dtype != bool and kernel != "make_complex" else first
    mixed = not (first.dtype == second.dtype == common.dtype)
    scaled = alpha != 1
    name = (
        f"{kernel}{'_alpha' * scaled}_dense{'_cast' * mixed}_{type_name(out)}"
        + f"_{type_name(common)}" * (1 + scaled)
    )
    if not gpu.has(name):
        return None
    kinds = [x.itemsize for x in (first, second)] + [_TYPES[x.dtype.name][1] for x in (first, second)]
    arguments = {
        "input": first,
        "other": second,
        "alpha": np.array(alpha).astype(out.dtype),
        "sizes_types": kinds,
    }
    gpu.run_each(name, out.size, out=out, **arguments)
    return out


def _divide(gpu, out, x1, x2, *, rounding_mode=None):
    return _binary(f"div_{rounding_mode or 'true'}", gpu, out, x1, x2)


def _power(gpu, out, x, exponent):
    if isinstance(exponent, np.ndarray) or not isinstance(x, np.ndarray) or x.dtype != out.dtype:
        return None
    if exponent in (0, 1):
        return None
    if special := {2: "sqr", -1: "reciprocal", -0.5: "rsqrt", 0.5: "sqrt"}.get(exponent):
        return _unary(special, gpu, out, x)
    alpha = np.array(exponent, np.result_type(np.float32, x.dtype))
    name = f"pow_scalar_dense_{type_name(x)}_{type_name(x)}_{type_name(alpha)}"
    gpu.run_each(name, x.size, output=out, input=dense(x), alpha=alpha)
    return out


def _clamp(gpu, out, x, low=None, high=None):
    if low is None or high is None:
        return _binary(*(("maximum", gpu, out, x, low) if high is None else ("minimum", gpu, out, x, high)))
    x, low, high = (_spread(each, out).astype(out.dtype) for each in (x, low, high))
    name = f"clamp_dense_{type_name(out)}_{type_name(out)}"
    gpu.run_each(name, out.size, out=out, input=x, other1=low, other2=high)
    return out


def _gelu(launch, suffix, *arguments, approximate="none"):
    return launch(f"gelu{'_tanh' * (approximate == 'tanh')}{suffix}", *arguments)


ELEMENTWISE = {
    **{name: partial(_unary, name) for name in f"{_UNARY} silu sin sinh sqrt tan tanh".split()},
    **{name: partial(_binary, name) for name in f"{_BINARY} add sub sigmoid_backward silu_backward".split()},
    "abs": _abs,
    "clamp": _clamp,
    "complex": partial(_binary, "make_complex"),
    "div": _divide,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "gelu": partial(_gelu, _unary, ""),
    "gelu_backward": partial(_gelu, _binary, "_backward"),
    "pow": _power,
}

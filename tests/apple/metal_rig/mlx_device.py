"""The simulated Metal device, with real kernels under the calls that it gets, and under their gradients."""

from contextlib import contextmanager
from functools import partial
from types import FunctionType
from unittest import mock

import mlx.core as mx
import mlx.nn
from mlx.core import custom_function, transpose, vjp
from mlx.utils import tree_flatten, tree_map
from simulated_metal import Metal, simulated_metal

from . import mlx_fused
from .mlx_graph import NoKernel, from_numpy, to_numpy, traced

_INEXACT = (mx.float32, mx.float16, mx.bfloat16, mx.complex64)
_PLAIN = (mx.array, mx.Dtype, int, float, complex, str, slice, type(None), type(...))
# MLX's CPU build takes these apart, so they are in no graph. Each has its kernel, then its gradient's.
_FUSED = {
    "rms_norm": (mlx_fused.rms_norm, mlx_fused.rms_norm_vjp),
    "layer_norm": (mlx_fused.layer_norm, mlx_fused.layer_norm_vjp),
    "rope": (mlx_fused.rope, mlx_fused.rope_vjp),
    "scaled_dot_product_attention": (mlx_fused.attention, None),
}


def _is_array(x):
    return isinstance(x, mx.array)


def _replaced(nest, arrays):
    rest = iter(arrays)
    return tree_map(lambda x: next(rest) if _is_array(x) else x, nest)


class MetalOnKernels(Metal):
    """A call with a primitive that the rig can't launch, such as a gather, is left whole to MLX's CPU."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu, self._graphs = gpu, {}

    def compute(self, name, fn, args, kwargs):
        on_cpu, call = fn(*args, **kwargs), (args, kwargs)
        leaves = [x for _, x in tree_flatten(call)]
        arrays = list(filter(_is_array, leaves))
        is_ours = name in ("all", "any") or any(x.dtype in _INEXACT for x in arrays)
        is_plain = all(isinstance(x, _PLAIN) for x in leaves) and all(x.size for x in arrays)
        if on_cpu is None or not (is_ours and is_plain):
            return on_cpu

        def function(*arrays):
            args, kwargs = _replaced(template, arrays)
            out = fn(*args, **kwargs)
            return [out] if _is_array(out) else list(out)

        # The graphs are kept, and must not keep the arrays.
        template = tree_map(lambda x: mx.array(0) if _is_array(x) else x, call)
        key = name + repr(tree_map(lambda x: (x.shape, x.dtype) if _is_array(x) else x, call))
        try:
            out = self._on_kernels(key, function, arrays, *self._fused(name, call, arrays))
        except NoKernel as error:
            self._broken.append(str(error))
            return on_cpu
        return out[0] if _is_array(on_cpu) else type(on_cpu)(out)

    def _fused(self, name, call, arrays):
        """The launches of the call's own kernel and of its gradient's, where it has them."""
        # rope's frequencies are float32 beside any input.
        dtypes = {x.dtype for x in arrays if x.dtype in _INEXACT}
        if name not in _FUSED or (len(dtypes) > 1 and name != "rope"):
            return ()
        forward, backward = _FUSED[name]
        if backward is None and (self._differentiating or not mlx_fused.fuses_attention(*call[0], **call[1])):
            return ()

        def launch(kernel, gpu, *given):
            args, kwargs = _replaced(call, given)
            return kernel(gpu, *given[len(arrays) :], *args, **kwargs)

        return partial(launch, forward), partial(launch, backward)

    def _on_kernels(self, key, function, arrays, launch=None, launch_gradient=None):
        if launch is None:
            if key not in self._graphs:
                self._graphs[key] = traced(function, arrays)
            graph = self._graphs[key]
            # A broadcast has no kernel, but its gradient is a sum.
            if not (graph and (graph.has_kernels or (self._differentiating and graph.broadcasts))):
                return function(*arrays)
            launch = graph.run if graph.has_kernels else None

        def forward(_):
            if launch is None:
                return function(*arrays)
            return [from_numpy(x) for x in launch(self._gpu, *map(to_numpy, arrays))]

        moving = [at for at, x in enumerate(arrays) if x.dtype in _INEXACT]
        if not (self._differentiating and moving):
            return forward(None)

        def pullback(*given):
            def of_moving(*inputs):
                chosen = dict(zip(moving, inputs, strict=True))
                outputs = function(*[chosen.get(at, given[at]) for at in range(len(arrays))])
                # MLX keeps only one cotangent of an output that is given twice, so each is made a new one.
                return [transpose(out, list(range(out.ndim))) for out in outputs]

            return vjp(of_moving, [given[at] for at in moving], list(given[len(arrays) :]))[1]

        def gradient(_, cotangents, outputs):
            given = [*arrays, *cotangents]
            return self._on_kernels(f"{key}'", self.on_the_real_cpu(pullback), given, launch_gradient)

        differentiable = custom_function(forward)
        differentiable.vjp(gradient)
        return differentiable([arrays[at] for at in moving])


def _uncompiled(fn):
    return FunctionType(fn.__code__, fn.__globals__, argdefs=fn.__defaults__, closure=fn.__closure__)


@contextmanager
def on_kernels(gpu, version):
    """Gives the `mlx-gpu` adapter, with the repairs that `version` gets on a Mac."""
    metal = MetalOnKernels(gpu)
    # A Mac makes a compiled function's kernel at run time, from the functors of its elementwise kernels.
    compiled = {name: fn for name, fn in vars(mlx.nn).items() if type(fn) is type(mlx.nn.silu)}
    metal.stand_ins |= {id(fn): _uncompiled(fn) for fn in compiled.values()}
    with (
        simulated_metal(metal),
        mock.patch.multiple(mlx.nn, **{name: _uncompiled(fn) for name, fn in compiled.items()}),
        mock.patch.object(mx, "compile", lambda fn, *_, **__: fn),
    ):
        yield metal.backend("gpu", version=version, cpu_repairs=False)

"""MPS's rules, as its source and bug reports give them, enforced over CPU tensors.

The "device" is `cpu:1`. A CPU tensor forgets that index, so each storage is tagged with its side.
One that torch makes for itself, as in a backward formula, has no tag, and goes with either side.
"""

from unittest import mock

import torch
from simulated_suite import Abort, with_cpu_repairs
from torch.utils._python_dispatch import TorchDispatchMode

from xbackend.adapters._torch.backend import TorchBackend

DEVICE, HOST = torch.device("cpu", 1), torch.device("cpu")
NO_FLOAT64 = "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64."
WIDE = (torch.float64, torch.complex128)
HALVES = (torch.float16, torch.bfloat16)
MISSING = ("_linalg_eigh", "linalg_eig", "linalg_lstsq")
FLOAT32_ONLY = {
    "linalg_qr": "linalg_qr: MPS currently supports float32 only",
    "_linalg_solve_ex": "linalg.solve(): MPS only supports floats",
    "_linalg_det": "linalg.det(): MPS doesn't support complex types",
    "_linalg_slogdet": "linalg.slogdet(): MPS doesn't support complex types",
    "linalg_lu": "linalg.lu_factor(): MPS doesn't support complex types",
    "linalg_inv_ex": "linalg_inv: not supported for complex types yet",
    "linalg_solve_triangular": "linalg.solve.triangular(); Only float is supported!",
}
# Each product kernel, and where its left operand stands.
PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "vdot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
GATHERS = ("embedding", "index", "gather", "index_select")
CONVERSIONS = ("_to_copy", "copy_")


def side_of(x):
    return getattr(x.untyped_storage(), "side", None)


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _tensors(value)


def _is_broadcast(stack):
    return any(n > 1 and step == 0 for n, step in zip(stack.shape[:-2], stack.stride(), strict=False))


def _not_implemented(name):
    return NotImplementedError(
        f"The operator 'aten::{name}' is not currently implemented for the MPS device."
    )


def _without_singular_values(name):
    real = getattr(torch.linalg, name)

    def call(x, *args, **kwargs):
        if side_of(x) == "device" and (name != "matrix_norm" or args[0] in (2, -2, "nuc")):
            raise _not_implemented("_linalg_svd.U")
        return real(x, *args, **kwargs)

    return call


def _aborting(function, aborts):
    def call(*args, **kwargs):
        if side_of(args[0]) == "device" and aborts(*args):
            raise Abort(f"{function.__name__}: a failed assertion in Apple's library")
        return function(*args, **kwargs)

    return call


def _linear_aborts(x, weight, bias):
    return weight.shape[1] == 0 or (weight.dtype == torch.bfloat16 and not weight.is_contiguous())


class MpsRules(TorchDispatchMode):
    """`lacks` names more kernels to leave out, and `mended` the kernels that behave as the CPU's do."""

    def __init__(self, version="2.13", lacks=(), mended=()):
        super().__init__()
        self.version, self.lacks, self.mended = version, lacks, mended
        self.on_host = set()

    def __enter__(self):
        # A dispatch mode can't tell these from svd, which torch takes to the CPU by itself.
        names = ("svdvals", "matrix_rank", "matrix_norm")
        refusing = {
            name: _without_singular_values(name) for name in names if "_linalg_svd" not in self.mended
        }
        self._patch = mock.patch.dict(vars(torch.linalg), refusing)
        self._patch.start()
        return super().__enter__()

    def __exit__(self, *error):
        self._patch.stop()
        return super().__exit__(*error)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func._opname
        tensors = [x for x in _tensors((args, list(kwargs.values()))) if not x._is_zerotensor()]
        side = self._side(name, tensors, kwargs)
        if kwargs.get("device") == DEVICE:
            kwargs = {**kwargs, "device": HOST}
        # A mode runs with the conjugate bit switched off, which kernels such as pinv's use inside.
        with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Conjugate, False):
            if side == "device" and name not in self.mended:
                self._refuse(func, name, args, tensors)
                out = self._compute(func, name, args, kwargs)
            else:
                out = func(*args, **kwargs)
        if side == "host":
            self.on_host.add(name)
        for x in _tensors((out,)) if side else ():
            if side == "device" and x.dtype in WIDE:
                raise TypeError(NO_FLOAT64)
            if not x._is_zerotensor():
                x.untyped_storage().side = side
        return out

    def _side(self, name, tensors, kwargs):
        if kwargs.get("device") == DEVICE:
            return "device"
        sides = {side_of(x) for x in tensors}
        if "device" not in sides:
            return "host" if "host" in sides else None
        if name != "copy_" and any(x.ndim and side_of(x) == "host" for x in tensors):
            raise RuntimeError(
                f"{name}: Expected all tensors to be on the same device, but found mps:0 and cpu"
            )
        return "device"

    def _refuse(self, func, name, args, tensors):
        if name in MISSING or name in self.lacks:
            raise _not_implemented(name)
        if name in FLOAT32_ONLY and tensors[0].dtype != torch.float32:
            raise RuntimeError(FLOAT32_ONLY[name])
        if name == "addmm" and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
            raise RuntimeError("MPS device does not support linear for non-float inputs")
        if name == "convolution_backward" and tensors[0].dtype == torch.float16:
            raise Abort(f"{name}: a failed assertion in Apple's library")
        if name not in CONVERSIONS and torch.Tag.pointwise in func.tags:
            # torch's backward formulas mix real with complex, and masks with anything, and MPS takes those.
            widths = {x.dtype.to_real() for x in tensors if x.is_floating_point() or x.is_complex()}
            if len(widths) > 1:
                raise Abort(f"{name}: Metal's compiler met the types {widths}")

    def _compute(self, func, name, args, kwargs):
        """The kernel, with the faults that MPS has in silence."""
        args = list(args)
        if name in PRODUCTS:
            args = [x.conj() if isinstance(x, torch.Tensor) and x.is_conj() else x for x in args]
            left = args[PRODUCTS[name]]
            if left.shape[-1] >= 32767:
                args[PRODUCTS[name]] = left * (torch.arange(left.shape[-1]) < 16384)
            if left.dtype == torch.bfloat16:  # with AMX, the CPU's own has a fault that says nothing of MPS
                wide = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.float, args)
                return func(*wide, **kwargs).bfloat16()
        elif name == "linalg_pinv" and "mm" not in self.mended:
            # torch ends it with a product by an adjoint, which is on the device.
            return func(*args, **kwargs).conj().resolve_conj()
        elif name == "linalg_cholesky_ex" and args[0].is_complex():
            args[0] = args[0].real.to(args[0].dtype)
        elif name == "_linalg_solve_ex" and _is_broadcast(args[1]):
            args[1] = args[1].flip(-2)
        elif name == "linalg_lu_solve" and self.version == "2.10":
            kwargs = {**kwargs, "adjoint": False}
        elif name == "native_layer_norm" and any(x.dtype != args[0].dtype for x in _tensors(args[2:4])):
            args[2:4] = None, None
        elif "scaled_dot_product" in name and "backward" not in name:
            if args[0].dtype in HALVES and len(args) > 4 and self.version < "2.13":
                args[4] = False
        elif name in GATHERS:
            try:
                return func(*args, **kwargs)
            except (IndexError, RuntimeError):
                args[1:] = torch.utils._pytree.tree_map_only(torch.Tensor, torch.zeros_like, args[1:])
        return func(*args, **kwargs)


class _Move(torch.autograd.Function):
    """Between real devices `Tensor.to` does this, gradient included."""

    @staticmethod
    def forward(x, side):
        out = x.clone()
        out.untyped_storage().side = side
        return out

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.back = "host" if inputs[1] == "device" else "device"

    @staticmethod
    def backward(ctx, grad):
        return _Move.apply(grad, ctx.back), None


class SimulatedMps(TorchBackend):
    """The adapter as it is on a Mac, to be used inside `with MpsRules():`."""

    simulated = True
    hardware = "Simulated M1"
    cpu_repairs = True

    def __init__(self, device="mps", mode=None):
        super().__init__(device, mode)

    @staticmethod
    def _placement(device):
        return DEVICE

    def repairs(self):
        return with_cpu_repairs(super().repairs()) if self.cpu_repairs else super().repairs()

    def _natives(self):
        # A dispatch mode sees neither `linear`, which MPS has a kernel for, nor softmax's copy of a view.
        natives = super()._natives()
        return natives | {
            "linear": _aborting(natives["linear"], _linear_aborts),
            "softmax": _aborting(natives["softmax"], lambda x, axis: not x.is_contiguous()),
        }

    def _move(self, x, place):
        return _Move.apply(x, "device" if place == DEVICE else "host")

    def _adopt(self, x, copy):
        return x if side_of(x) == "device" and not copy else x.to(DEVICE)


def simulated_mps(version="2.13", hardware=SimulatedMps.hardware, mode=None, cpu_repairs=True):
    """A new backend, which has probed nothing yet."""
    members = {"version": version, "hardware": hardware, "cpu_repairs": cpu_repairs}
    return type("SimulatedMps", (SimulatedMps,), members)(mode=mode)

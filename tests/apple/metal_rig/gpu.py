"""A stand-in for the GPU: it compiles a library's kernels, and launches them on NumPy's arrays."""

import ctypes
import hashlib
import math
import os
import pickle
import re
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from . import signature, translate, wheels
from .wheels import CannotRun

MOST_THREADS = 1024
# The cap on a launch: the elements of any one buffer, the threads, and the multiplications of a product.
MOST_ELEMENTS = 2**22
LARGEST_GRID = 2**24
MOST_PRODUCTS = 2**28

# No power of two, or the tops of all stacks would share a few lines of the cache.
_STACK = 2**16 + 320
_HERE = Path(__file__).parent
_UNUSED = np.zeros(2**16, np.uint8)


class TooLarge(BaseException):
    """A launch is over the cap. No adapter may catch this, and take another route."""


def ceil_div(x, y):
    return -(-x // y)


def whole_simd_groups(threads):
    return min(ceil_div(threads, 32) * 32, MOST_THREADS)


def blank(shape, dtype):
    """Memory for a result. It is NaN, so that an element that no thread wrote shows."""
    out = np.empty(shape, dtype)
    out.reshape(-1).view(np.uint8).fill(255)
    return out


def dense(x):
    if x.size > MOST_ELEMENTS:
        raise TooLarge
    return x if x.flags.c_contiguous else x.copy()


def steps(x):
    """The strides, in elements."""
    return [stride // x.itemsize for stride in x.strides]


def _machine():
    """One processor's code for all, so that the bits don't depend on this one's 16-bit instructions."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_default_triple().create_target_machine(cpu="x86-64-v3", opt=1, jit=True)


def _object_code(ir):
    machine, module = _machine(), llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return machine.emit_object(module)


def _load(code):
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


class _Scheduler:
    def __init__(self):
        source = (_HERE / "scheduler.ll").read_text()
        self._engine = engine = _load(_object_code(source))
        for name in {*re.findall(r"@(rig_\w+)", source), "__truncsfbf2"}:
            llvm.add_symbol(name, engine.get_global_value_address(name))
        self.groups, self.group_size, self.grid_size = (
            (ctypes.c_uint32 * 4).from_address(llvm.address_of_symbol(f"rig_{name}"))
            for name in ("groups", "group_size", "grid_size")
        )
        prototype = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_uint32)
        self.launch = prototype(llvm.address_of_symbol("rig_launch"))
        self._memory = np.empty(MOST_THREADS * _STACK + 64, np.uint8)
        self.stacks = ceil_div(self._memory.ctypes.data, 64) * 64


_scheduler = cache(_Scheduler)


@cache
def _fingerprint():
    """Of all that decides a kernel's compiled code."""
    sources = [(_HERE / f"{name}.py").read_text() for name in ("gpu", "intrinsics", "signature", "translate")]
    return hashlib.sha256("".join([llvmlite.__version__, *sources]).encode()).hexdigest()[:12]


def _compiled(name, bitcode):
    ir = str(llvm.parse_bitcode(bitcode, llvm.create_context()))
    parameters = signature.parameters(ir)
    ported = translate.for_x86(ir, name, parameters)
    constants = re.findall(r"^@constant\.(\w+) = .* global i(\d+)", ported, re.M)
    return _object_code(ported), parameters, constants, translate.waits(ir)


class _Kernel:
    def __init__(self, name, bitcode):
        self.name, self._scheduler = name, _scheduler()
        path = wheels.CACHE / f"compiled-{_fingerprint()}" / hashlib.sha256(bitcode).hexdigest()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(_compiled(name, bitcode)))
            draft.replace(path)
        code, self._parameters, constants, self._waits = pickle.loads(path.read_bytes())
        self._engine = _load(code)
        find = self._engine.get_global_value_address
        self._entries = find("run_thread"), find("start_group")
        self._buffers = (ctypes.c_void_p * len(self._parameters)).from_address(find("buffers"))
        self._set_constants = ctypes.PYFUNCTYPE(None)(find("set_constants"))
        self._constants = {
            constant: getattr(ctypes, f"c_int{bits}").from_address(find(f"constant.{constant}"))
            for constant, bits in constants
        }

    def launch(self, grid, group, arguments):
        held = []
        for at, parameter in enumerate(self._parameters):
            if parameter.kind == "buffer":
                held.append(self._memory_for(parameter, arguments))
                self._buffers[at] = held[-1].ctypes.data
        for name, cell in self._constants.items():
            cell.value = int(arguments.get(name, 0))
        self._set_constants()
        scheduler = self._scheduler
        scheduler.grid_size[:], scheduler.group_size[:] = grid, group
        scheduler.groups[:] = list(map(ceil_div, grid, group))
        scheduler.launch(*self._entries, scheduler.stacks if self._waits else None, _STACK)

    def _memory_for(self, parameter, arguments):
        try:
            value = arguments.get(parameter.name) if parameter.optional else arguments[parameter.name]
            if value is None:
                return _UNUSED
            if isinstance(value, np.ndarray):
                return value
            data = signature.packed(parameter.layout, value)
        except KeyError as error:
            raise CannotRun(f"the rig has no value for {error} of the kernel {self.name}") from None
        return np.frombuffer(data.ljust(max(parameter.size, 16), b"\0"), np.uint8)


class Gpu:
    """Arguments are bound by name. None is for a buffer that goes unused; an unset function constant is 0."""

    def __init__(self, framework, version):
        self._library = wheels.Library(wheels.library_path(framework, version))
        self._kernels = {}
        self.launched = Counter()

    def has(self, name):
        return name in self._library.spans

    @cache  # noqa: B019
    def find(self, *patterns):
        """The kernel that the first fitting pattern names, for names that change between releases."""
        names = (
            name
            for pattern in patterns
            for name in filter(re.compile(pattern).fullmatch, self._library.spans)
        )
        return next(names, patterns[0])

    def run_threads(self, name, grid, group, /, **arguments):
        """Metal's dispatchThreads: groups at the edge of the grid are smaller."""
        grid, group = _box(grid), _box(group)
        if math.prod(group) > MOST_THREADS:
            raise CannotRun(f"the rig gave the kernel {name} a group of {group}")
        if math.prod(grid) > LARGEST_GRID:
            raise TooLarge
        if name not in self._kernels:
            if not self.has(name):
                raise CannotRun(f"this release has no kernel {name}")
            self._kernels[name] = _Kernel(name, self._library.bitcode(name))
        if all(grid):
            self._kernels[name].launch(grid, group, arguments)
            self.launched[name] += 1

    def run_groups(self, name, groups, group, /, **arguments):
        """Metal's dispatchThreadgroups."""
        grid = [count * size for count, size in zip(_box(groups), _box(group), strict=True)]
        self.run_threads(name, grid, group, **arguments)

    def run_each(self, name, count, /, **arguments):
        self.run_threads(name, count, MOST_THREADS, **arguments)

    @contextmanager
    def uncounted(self):
        """For a probe, whose launches are no evidence for the case that it happens to run in."""
        before, self.launched = self.launched, Counter()
        try:
            yield
        finally:
            self.launched = before


def _box(sizes):
    return [*sizes, 1, 1, 1][:4] if isinstance(sizes, (tuple, list)) else [sizes, 1, 1, 1]

"""Fetching a macOS wheel's Metal library, and finding each kernel's bitcode in it."""

import mmap
import os
import platform
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[3]
CACHE = Path(os.environ.get("XBACKEND_METAL_CACHE") or ROOT / ".tox" / ".metal")
_PACKAGES = {"torch": "torch", "mlx": "mlx-metal"}
_FOR_A_MAC = ["--only-binary=:all:", "--python-version=3.12", "--platform=macosx_14_0_arm64"]


class CannotRun(BaseException):
    """The rig can't give a verdict here. No adapter may catch this, and no check take it for an answer."""


def obstacle():
    """Why this machine can't run the kernels; None if it can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return f"it needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}"
    if not find_spec("llvmlite"):
        return "it needs llvmlite, which `pip install -e '.[dev]'` installs"
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    absent = [name for name in ("avx2", "bmi2", "fma", "f16c") if not features.get(name)]
    return f"this processor lacks {', '.join(absent)}" if absent else None


def pinned(framework):
    variable = f"{framework.upper()}_VERSION"
    return (
        os.environ.get(variable) or re.search(rf"env:{variable}:([^}}]+)", (ROOT / "tox.ini").read_text())[1]
    )


def library_path(framework, version):
    return CACHE / f"{framework}-{version}.metallib"


def fetch(framework, version):
    """Keeps the library, and none of the rest of the wheel."""
    path = library_path(framework, version)
    if path.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        wanted = f"{_PACKAGES[framework]}=={version}"
        command = [sys.executable, "-m", "pip", "download", "--no-deps", *_FOR_A_MAC, "-d", folder, wanted]
        pip = subprocess.run(command, capture_output=True, text=True)
        if pip.returncode:
            raise CannotRun(f"pip could not download {wanted} for macOS:\n{pip.stderr.strip()}")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            if framework == "mlx":
                library = wheel.read("mlx/lib/mlx.metallib")
            else:
                library = _section(wheel.read("torch/lib/libtorch_cpu.dylib"), b"metal_basic", b"__TEXT")
        (whole := Path(folder, "library")).write_bytes(library)
        whole.replace(path)


def _section(mach_o, name, segment):
    header = mach_o.find(name.ljust(16, b"\0") + segment.ljust(16, b"\0"))
    if header < 0:
        raise CannotRun(f"this wheel has no section {name.decode()}, where torch keeps its Metal library")
    size, offset = struct.unpack_from("<QI", mach_o, header + 40)
    return mach_o[offset : offset + size]


class Library:
    """A metallib: a list of tagged functions, each of which is a whole module of bitcode."""

    def __init__(self, path):
        with open(path, "rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        if data[:4] != b"MTLB":
            raise CannotRun(f"{path} is no Metal library; delete it to fetch it again")
        at, *_, bitcode, _ = struct.unpack_from("<8Q", data, 24)
        (count,), at = struct.unpack_from("<I", data, at), at + 4
        self.spans = {}
        for _ in range(count):
            tags, at = {}, at + 4
            while (tag := data[at : at + 4]) != b"ENDT":
                end = at + 6 + int.from_bytes(data[at + 4 : at + 6], "little")
                tags[tag], at = data[at + 6 : end], end
            at += 4
            start = bitcode + struct.unpack("<3Q", tags[b"OFFT"])[2]
            self.spans[tags[b"NAME"][:-1].decode()] = start, start + int.from_bytes(tags[b"MDSZ"], "little")

    def bitcode(self, name):
        return self._data[slice(*self.spans[name])]

"""The most memory that a call holds at once, beyond what was held before it. Runs beside the framework."""

import contextlib
import ctypes
import gc
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xbackend as xb


def peak_bytes(b: xb.Backend, call: Callable[[], Any]) -> int | None:
    """From the framework's allocator where it counts, else from Linux; None where neither can tell."""
    gc.collect()
    if b.framework == "mlx":
        mx = sys.modules["mlx.core"]
        reset, held, peak = mx.reset_peak_memory, mx.get_active_memory, mx.get_peak_memory
    elif b.framework == "torch" and b.device.startswith("cuda"):
        cuda = sys.modules["torch"].cuda
        reset, held, peak = (
            lambda: cuda.reset_peak_memory_stats(b.device),
            lambda: cuda.memory_allocated(b.device),
            lambda: cuda.max_memory_allocated(b.device),
        )
    elif b.device == "cpu" and sys.platform == "linux":
        reset, held, peak = _reset_resident_peak, lambda: _status("VmRSS"), lambda: _status("VmHWM")
    else:
        return None
    try:
        reset()
    except OSError:  # some sandboxes have no clear_refs
        return None
    before = held()
    b.synchronize(call())
    return max(int(peak() - before), 0)


def _reset_resident_peak() -> None:
    # Freed memory that the process still holds would be used again unseen.
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def _status(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)

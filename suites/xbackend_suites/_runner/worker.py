"""A child process that calls functions for its parent, and may die or hang doing so."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

import psutil

from .._model.vocabulary import Status
from .serve import STILL_IMPORTING

T = TypeVar("T")

STARTUP_SECONDS = 180.0
_POLL_SECONDS = 0.25
# However busy the machine, a call gets at most this many times its limit by the wall clock.
_MOST_STRETCH = 20

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from xbackend_suites._runner.serve import serve; serve(int(sys.argv[1]))"
)
# Waits for its input to close, which happens however the parent ends, then kills its process group.
# The worker can't watch for that itself: it may be hanging in compiled code that holds the GIL.
_GUARD = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]


class NoAnswer(Exception):
    """The worker is gone, with `status` "crash" or "timeout"."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status: Status = status


class Worker:
    """Starts on the first call, is kept between calls, and starts again after it was lost.

    `setup` is a function and its arguments, called in each new process before anything else.
    `defaults=False` leaves out `worker_defaults()`, so that the framework runs as it does for users.
    """

    def __init__(self, *setup: Any, defaults: bool = True) -> None:
        self._setup = setup
        self._environment = (worker_defaults() if defaults else {}) | dict(os.environ)
        self._child: _Child | None = None
        self._closed = False
        self._lock = threading.Lock()
        self.calls = 0
        """How many calls the present process has answered."""
        self.last_call_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def spawn(self) -> "_Child":
        """Launch the process, without waiting for it."""
        with self._lock:
            if self._closed:
                raise NoAnswer("crash", "the worker was closed")
            if self._child is None:
                self._child = _Child(self._environment)
                self.calls = 0
            return self._child

    def start(self) -> None:
        """Wait until the process is set up, so that this isn't timed as part of a call."""
        child = self.spawn()
        if child.ready:
            return
        try:
            child.receive(STARTUP_SECONDS)
            if self._setup:
                child.call(self._setup[0], self._setup[1:], STARTUP_SECONDS)
        except BaseException:
            self.stop()
            raise
        child.ready = True

    def call(self, function: Callable[..., T], *arguments: Any, limit: float = STARTUP_SECONDS) -> T:
        """`function(*arguments)` in the worker. Raises NoAnswer if it dies or uses `limit` seconds."""
        self.start()
        began = time.monotonic()
        try:
            answer = self.spawn().call(function, arguments, limit)
        except NoAnswer:
            self.stop()
            raise
        finally:
            self.last_call_seconds = time.monotonic() - began
        self.calls += 1
        return answer

    def stop(self) -> None:
        """End the process; the next call starts a new one."""
        with self._lock:
            if self._child is not None:
                self._child.kill()
                self._child = None

    def close(self) -> None:
        """End the process for good. Safe while another thread is waiting for a call."""
        self._closed = True
        self.stop()


class _Child:
    """One process, its guard, its pipe and what it has printed."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.ready = False
        # Frameworks print, so answers have a pipe of their own and the output goes to a file.
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._pipe: Connection
        self._pipe, theirs = Pipe()
        # A group of their own also keeps the terminal's Ctrl-C from being taken for a crash.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                process_group=self._guard.pid,
                env=environment,
            )

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...], limit: float) -> T:
        self._output.truncate(0)
        with contextlib.suppress(OSError):  # `receive` says how a dead process ended
            self._pipe.send((function, arguments))
        return self.receive(limit)

    def receive(self, limit: float) -> Any:
        answer: Any = STILL_IMPORTING
        try:
            while answer == STILL_IMPORTING:
                self._wait_for_answer(limit)
                answer = self._pipe.recv()
        except (EOFError, OSError):
            raise NoAnswer("crash", self._cause_of_death()) from None
        value, error = answer
        if error is not None:
            raise error
        return value

    def _wait_for_answer(self, limit: float) -> None:
        """Time spent computing or blocked counts against `limit`; time spent waiting for a core doesn't."""
        if self._pipe.poll(min(limit, _POLL_SECONDS)):
            return
        used = 0.0
        wall, cpu = time.monotonic(), self._cpu_seconds()
        while not self._pipe.poll(_POLL_SECONDS):
            if self._process.poll() is not None:
                raise EOFError
            last_wall, last_cpu = wall, cpu
            wall, cpu = time.monotonic(), self._cpu_seconds()
            # A long gap means that this process wasn't running either, as after Ctrl-Z.
            elapsed = min(wall - last_wall, 2 * _POLL_SECONDS)
            if cpu == last_cpu and self._is_sleeping():
                used += elapsed
            else:
                used += min(elapsed, max(cpu - last_cpu, elapsed / _MOST_STRETCH))
            if used >= limit:
                raise NoAnswer("timeout", f"no answer in {limit:.3g} s")

    def _cpu_seconds(self) -> float:
        """The worker's processor time with its children's: frameworks run compilers."""
        with contextlib.suppress(psutil.Error):
            family = [self._process, *self._process.children(recursive=True)]
            return sum(sum(member.cpu_times()[:4]) for member in family)
        return 0.0

    def _is_sleeping(self) -> bool:
        # On macOS psutil calls every process running, so one that makes no progress counts as blocked.
        if psutil.MACOS:
            return True
        with contextlib.suppress(psutil.Error):
            return self._process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return True

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(timeout=10)
        except psutil.TimeoutExpired:
            return "the process closed its pipe"
        if code is not None and code < 0:
            cause = f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
        else:
            cause = f"the process exited with status {code}"
        return f"{cause}; it last printed: {words}" if (words := self._last_words()) else cause

    def _last_words(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 2000))
        lines = self._output.read().decode(errors="replace").splitlines()
        # Paddle ends its crash report with times and addresses, in indented brackets.
        lines = [line.strip() for line in lines if line.strip() and not line.startswith("  [")]
        return lines[-1][:300] if lines else ""

    def kill(self) -> None:
        # The guard isn't reaped yet, so its id can't have passed to another group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        with contextlib.suppress(psutil.Error):
            self._process.kill()
            self._process.wait(timeout=10)
        self._guard.communicate()
        self._output.close()


def worker_defaults() -> dict[str, str]:
    """Environment variables that a worker gets where the user hasn't set them."""
    # Two workers share the cores, so idle threads must sleep and not spin.
    defaults = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
    if sys.platform == "linux":
        defaults["MLX_DISABLE_COMPILE"] = "1"  # else a run of g++ for each compiled function
    return defaults

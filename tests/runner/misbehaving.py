"""Cases that really end, hang or damage the worker that runs them."""

import ctypes
import getpass
import os
import socket
import sys
import time
from pathlib import Path

import numpy as np

import xbackend as xb
from xbackend.repairs import Repair
from xbackend_suites import Case

damaged = False


def segfault():
    ctypes.string_at(0)


def spin():
    """Hangs in native code that holds the GIL, so that no Python in the worker runs again."""
    Path("hanging").touch()
    ctypes.PyDLL(None).pause()


def exit_quietly():
    os.write(1, b"On entry to DLASCL parameter number 4 had an illegal value\n")
    ctypes.CDLL(None).exit(0)


def damage():
    global damaged
    damaged = True


def suffer():
    if damaged:
        segfault()


def chatter():
    print('{"type": "end"}\n' * 20_000)


def tell_secrets():
    raise OSError(f"{getpass.getuser()}@{socket.gethostname()} can't open {Path.home()}/x/kernel.so \x1b[2J")


def case(name, *, raw=None, adapter=None):
    def call(b, x):
        if mischief := raw if b.mode == "raw" else adapter:
            mischief()
        return b.negative(x)

    return Case("negative", [np.arange(3.0)], name=name, reference=np.negative, call=call)


def _deaths(side):
    ways = {"segfault": segfault, "hang": spin, "exit": exit_quietly}
    return [*[case(name, **{side: way}) for name, way in ways.items()], case("after")]


raw_deaths = _deaths("raw")
adapter_deaths = _deaths("adapter")
corruption = [
    case("corrupts", raw=damage),
    case("victim", raw=suffer, adapter=suffer),
    case("noisy", raw=chatter, adapter=chatter),
    case("secrets", raw=tell_secrets),
    case("slow", raw=lambda: time.sleep(4), adapter=lambda: time.sleep(0.5)),
    case("hang", raw=spin),
    case("sys-exit", raw=sys.exit),
]


def _write_out_of_range(b, x):
    if b.mode == "raw":
        damage()
        return x
    return b.setitem(x, 3, 0.0)


stray_write = [
    Case("setitem", [np.arange(3.0)], name="stray", call=_write_out_of_range, raises="IndexError"),
    case("victim", raw=lambda: damaged and 1 / 0),
]
stuck = [case("first"), case("stuck", raw=lambda: os.environ.get("STUCK") and spin()), case("last")]
flaky = [case("old", adapter=lambda: 1 / 0), case("new", adapter=lambda: os.environ.get("BREAK") and 1 / 0)]


def _decline_if_broken():
    if os.environ.get("BREAK"):
        raise xb.Unsupported("no more")


declining = [case("declined", adapter=_decline_if_broken)]
twice = [case("same"), case("same")]


def _through_the_mean(b, x):
    """`x` again, but for roundings that depend on the whole batch."""
    return b.divide(b.multiply(x, b.mean(x)), b.mean(x))


batch_dependent = Case(
    "rescaled",
    [Case.input("bn")],
    sizes={"b": 9},
    check="invariance",
    reference=np.positive,
    call=_through_the_mean,
)
_matrix = np.random.RandomState(0).standard_normal((40, 40))
_matrix[3, 4] = np.inf
svd_of_inf = Case("svd", [_matrix], raises="LinAlgError")


def _with_probes(b):
    """`b`, with a probe for each of three ops that ends, hangs or raises."""
    mischief = {"sin": segfault, "cos": spin, "tan": tell_secrets}

    class Probing(type(b)):
        def repairs(self):
            return [
                Repair(op, print, probe=lambda _, op=op: mischief[op](), fault="-", route="host")
                for op in mischief
            ]

    return Probing()


def __getattr__(name):
    """Backends are made on demand, so that listing the cases imports no framework."""
    if name not in ("wrong_abs", "simulated", "bad_probes"):
        raise AttributeError(name)
    b = xb.get_backend("mlx-cpu")
    if name == "wrong_abs":
        return b.with_ops(name="mine", abs=b.negative)
    if name == "bad_probes":
        return _with_probes(b)
    pretender = b.with_ops(name="mlx-gpu")
    pretender.simulated = True
    return pretender

"""What a result file says about the machine, and what it must not."""

import contextlib
import functools
import getpass
import os
import platform
import re
import socket
import subprocess
import sys
from pathlib import Path

_FOLDERS_OF_A_PATH = re.compile(r"""(?<![\w.)\]/])/(?:[^\s/:'"()]+/)+""")


def platform_name() -> str:
    return f"{sys.platform}-{platform.machine()}"


@functools.cache
def processor() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
        if model := re.search(r"^model name\s*:(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(model[1].split())
    return platform.machine()


def os_release() -> str:
    if macos := platform.mac_ver()[0]:
        return f"macOS {macos}"
    # Not the kernel's release: a home-built kernel is often named after its host.
    with contextlib.suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def scrub(text: str) -> str:
    """`text` without folders, the user's name or the host's: result files get published."""
    folders, names = _private_patterns()
    text = _FOLDERS_OF_A_PATH.sub(".../", folders.sub("/...", text))
    return names.sub("[private]", text)


@functools.cache
def _private_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    host = socket.gethostname()
    home = os.path.expanduser("~").rstrip("/")
    names = {host, host.partition(".")[0]}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    # "root" tells nothing about anyone, and is a word of numerical messages.
    return re.compile(_any_of({home}) + r"(?![\w-])"), re.compile(
        rf"(?<![^\W_]){_any_of(names - {'root'})}(?![^\W_])", re.IGNORECASE
    )


def _any_of(words: set[str]) -> str:
    longest_first = sorted(filter(None, words), key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"

"""The worker process's main loop: call what the parent sends, and send back the answer."""

import os
import resource
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from .._model.errors import UsageError

STILL_IMPORTING = "still importing"


class _ImportAnnouncer:
    """An import finder that finds nothing, and tells the parent of each new name: importing is no hang."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._owner = os.getpid(), threading.get_ident()
        self._seen: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # Another thread, or a forked child, could write into the middle of an answer.
        if name not in self._seen and (os.getpid(), threading.get_ident()) == self._owner:
            self._seen.add(name)
            self._pipe.send(STILL_IMPORTING)


def serve(pipe_fd: int) -> None:
    # Crashes are routine here, and a framework's core dump takes gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(pipe_fd, False)
    pipe = Connection(pipe_fd)
    pipe.send((None, None))
    announcer = _ImportAnnouncer(pipe)
    sys.meta_path.insert(0, announcer)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            sys.meta_path.remove(announcer)
            return
        try:
            pipe.send((function(*arguments), None))
        except UsageError as error:
            pipe.send((None, error))
        except SystemExit as exit_request:
            # An orderly exit would wait for the framework's threads, and look like a hang.
            os._exit(exit_request.code if isinstance(exit_request.code, int) else 0)
        except Exception:
            pipe.send((None, RuntimeError(f"in the worker process:\n{traceback.format_exc()}")))

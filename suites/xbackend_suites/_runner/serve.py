"""The worker process's main loop: call what the parent sends, and send back the answer."""

import os
import resource
import traceback
from multiprocessing.connection import Connection

from .._model.errors import UsageError


def serve(pipe_fd: int) -> None:
    # Crashes are routine here, and a framework's core dump takes gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(pipe_fd, False)
    pipe = Connection(pipe_fd)
    pipe.send((None, None))
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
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

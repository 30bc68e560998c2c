"""A process to run kernels in. A bad address ruins a CUDA context, and only ending its process frees a hung one."""

import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

PATIENCE_SECONDS = 30  # between two announcements


class Crash(Exception):
    """A job failed. The arguments are the name that it last announced, or "", and the cause."""


class Worker:
    """Runs jobs one after another in one process, which it replaces only after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `job(announce, *arguments)`. The job calls `announce` with the name of whatever it turns to."""
        if self._process is None:
            self._start()
        name, cause = "", f"It was stopped after {PATIENCE_SECONDS} s without an answer."
        try:
            self._pipe.send((job, arguments))
            while self._pipe.poll(PATIENCE_SECONDS * (1 if name else 4)):
                kind, value = self._pipe.recv()
                if kind == "result":
                    return value
                if kind == "error":
                    cause = value
                    break
                name = value
        except (EOFError, OSError):
            cause = "It ended its process."
        self.close()
        raise Crash(name, cause)

    def _start(self) -> None:
        """Not with multiprocessing, which would run the user's own script again."""
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._pipe.close()
            self._process = None


def serve(descriptor: int) -> None:
    pipe = Connection(descriptor)
    while True:
        try:
            job, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(("result", job(lambda name: pipe.send(("name", name)), *arguments)))
        except Exception as error:
            pipe.send(("error", f"{type(error).__name__}: {error}"))

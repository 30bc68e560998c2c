"""A subprocess in which the benchmark runs kernels.

An illegal address breaks a CUDA context for good, and a hung kernel can only be stopped by ending its process.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

TIMEOUT_SECONDS = 30  # between two announcements


class Crash(Exception):
    """A job raised, hung or killed its process. `args` is (the contender that was running or "", the cause)."""


class Worker:
    """Runs jobs one after another in one process, which it replaces only after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `job(announce, *arguments)` in the subprocess and returns its result, or raises `Crash`.

        The job calls `announce(name)` whenever it turns to another contender. That resets the timeout, and says whom to
        blame for a crash.
        """
        if self._process is None:
            self._start()
        name, cause = "", f"It was stopped after {TIMEOUT_SECONDS} s without an answer."
        try:
            self._pipe.send((job, arguments))
            while self._pipe.poll(TIMEOUT_SECONDS * (1 if name else 4)):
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
        """Starts the subprocess, without `multiprocessing`, which would run the user's main script again."""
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

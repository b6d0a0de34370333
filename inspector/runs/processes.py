"""Starts a command, passes its output on, and ends every process that it led to."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from codecs import getincrementaldecoder
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import psutil

_KEPT_CHARACTERS = 16_000
_CHECKED_PROGRAMS = ("rm", "mv", "cp", "rsync", "ssh", "sbatch", "srun", "qsub", "bsub", "docker", "kubectl", "sky")
_ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)
]


class Command:
    def __init__(self, words: Sequence[str], variables: Mapping[str, str], mark: str) -> None:
        """`mark` names the one of `variables` that holds the scratch folder, by which its processes are known."""
        self._mark = mark, variables[mark]
        self._output = ""
        folder = Path(variables[mark]).resolve()
        self._keeper = _start_keeper(*self._mark)
        self._started = psutil.Process(self._keeper.pid).create_time()
        try:
            # In a session of its own it gets no Ctrl-C, to which trainers answer by saving a checkpoint.
            self._process = subprocess.Popen(
                words,
                env={**os.environ, **variables, "TMPDIR": str(folder), "PATH": _checking_path(folder / "programs")},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError:
            self._keeper.communicate()
            raise
        assert self._keeper.stdin is not None
        os.write(self._keeper.stdin.fileno(), b"%d" % self._process.pid)
        self._reader = threading.Thread(target=self._pass_on, daemon=True)
        self._reader.start()

    @property
    def status(self) -> int | None:
        """None while it runs; negative for a signal."""
        return self._process.poll()

    def last_lines(self, count: int) -> list[str]:
        # A progress bar redraws its line after each carriage return.
        lines = (line.rstrip().rpartition("\r")[2] for line in self._output.split("\n"))
        return [line for line in lines if line][-count:]

    def end(self) -> None:
        _end_processes(self._process.pid, self._started, self._mark)
        self._process.wait()
        self._keeper.kill()
        self._keeper.communicate()
        # The pipe closes when its last writer is gone.
        self._reader.join(5)
        if self._output[-1:] not in ("", "\n"):
            print(file=sys.stderr)

    def _pass_on(self) -> None:
        assert self._process.stdout is not None
        decoder = getincrementaldecoder("utf-8")("replace")
        with self._process.stdout as pipe:
            while data := os.read(pipe.fileno(), 65_536):
                text = decoder.decode(data)
                self._output = (self._output + text)[-_KEPT_CHARACTERS:]
                with suppress(OSError):  # With no reader left, the command must still be able to write.
                    print(text, end="", file=sys.stderr, flush=True)


def _checking_path(folder: Path) -> str:
    """A shell has no probe. With this PATH it starts the programs that could do most harm through a Python that has."""
    folder.mkdir()
    start = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    commands = {
        name: [sys.executable, "-c", start, found] for name in _CHECKED_PROGRAMS if (found := shutil.which(name))
    }
    lines = {name: f'exec {shlex.join(words)} "$@"' for name, words in commands.items()}
    for name, line in {**lines, "tee": "exec cat"}.items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / name).chmod(0o755)
    return os.pathsep.join([str(folder), *os.get_exec_path()])


def _end_processes(first: int, started: float, mark: tuple[str, str]) -> None:
    """All are halted before any is killed, so that no launcher restarts a worker and no shell goes on."""
    halted: set[psutil.Process] = set()
    while running := _processes(first, started, mark) - halted:
        for process in running:
            with suppress(psutil.Error):
                process.suspend()
        halted |= running
    for process in halted:
        with suppress(psutil.Error):
            process.kill()


def _processes(first: int, started: float, mark: tuple[str, str]) -> set[psutil.Process]:
    """A launcher gives each worker a session, and a daemon leaves its parent. Both keep their variables."""
    found = set()
    name, value = mark
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_own = process.pid == first or (hasattr(os, "getsid") and os.getsid(process.pid) == first)
            if process.create_time() >= started and (is_own or process.environ().get(name) == value):
                found.update([process, *process.children(recursive=True)])
    return found


@contextmanager
def temporary_folder() -> Iterator[str]:
    """It is removed even if the inspector is killed."""
    with _start_keeper("", folder := mkdtemp(prefix="inspector-run-")):
        yield folder


def _start_keeper(name: str, folder: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", __file__, name, folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _clean_up_after_inspector(name: str, folder: str) -> None:
    """Its input ends when the inspector does, even by a signal that no handler sees."""
    first = int(sys.stdin.read() or -1)
    if name:
        _end_processes(first, psutil.Process().create_time(), (name, folder))
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def signals_noted() -> Iterator[threading.Event]:
    """Ctrl-C and its kin set the event, and interrupt only at the end, so that none cuts the cleaning up short."""
    noted = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    # Under nohup, a hang-up is meant to be ignored.
    numbers = [
        it for it in _ENDING_SIGNALS if is_main and (it == signal.SIGINT or signal.getsignal(it) != signal.SIG_IGN)
    ]
    before = {number: signal.signal(number, lambda *_: noted.set()) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if noted.is_set():
            raise KeyboardInterrupt


if __name__ == "__main__":
    _clean_up_after_inspector(*sys.argv[1:])

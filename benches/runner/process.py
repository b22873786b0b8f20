"""Child processes: pinned, spoken to by lines, and observed through the kernel's accounts."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ANSWER_SECONDS = 60
OUT = Path("build/bench")


class ContenderError(Exception):
    """A contender, or the load on it, broke."""


class Child:
    """A process in a group of its own, which `close` ends."""

    def __init__(self, command: Sequence[str], cores: set[int], environment: Mapping[str, str]) -> None:
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 (see close)
        own_cores = os.sched_getaffinity(0)
        # Inherited, so that a runtime sizes its thread pools for the cores that it will have.
        os.sched_setaffinity(0, cores)
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.errors,
                bufsize=0,
                env={**os.environ, **environment},
                process_group=0,
            )
        except OSError as error:
            raise ContenderError(str(error)) from error
        finally:
            os.sched_setaffinity(0, own_cores)
        self.proc = Path(f"/proc/{self.process.pid}")

    def read_line(self) -> str:
        """Return the next line of standard output."""
        output = self.process.stdout
        assert output
        if not select.select([output], [], [], ANSWER_SECONDS)[0]:
            raise ContenderError(f"no answer in {ANSWER_SECONDS} s")
        line = output.readline().decode()
        if not line:
            raise ContenderError(self.last_words() or "ended without a word")
        return line.strip()

    def expect(self, prefix: str) -> str:
        """Skip to the line of standard output with this prefix, and return the rest of it."""
        while not (line := self.read_line()).startswith(prefix):
            pass
        return line.removeprefix(prefix)

    def tell(self, *numbers: int) -> None:
        """Send a line of numbers."""
        assert self.process.stdin
        with suppress(BrokenPipeError):  # read_line reports the cause
            self.process.stdin.write(" ".join(map(str, numbers)).encode() + b"\n")

    def ask(self, *numbers: int) -> list[int]:
        """Send a line of numbers and return the numbers that answer it."""
        self.tell(*numbers)
        return [int(word) for word in self.read_line().split()]

    def last_words(self) -> str:
        """Return the end of standard error."""
        self.errors.seek(0)
        return self.errors.read().decode(errors="replace")[-1500:].strip()

    def cpu_ns(self) -> int:
        """Return the CPU time of all threads, those that have ended too."""
        # The kernel adds a running thread's time only at a tick, so let the process go to sleep.
        time.sleep(0.0002)
        return time.clock_gettime_ns(~self.process.pid << 3 | 2)  # as clock_getcpuclockid(3) makes it

    def compiler_ns(self) -> int:
        """Return the CPU time of a JVM's compiler threads; 0 for any other process."""
        total = 0
        for thread in (self.proc / "task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
                if "CompilerThre" in (thread / "comm").read_text():
                    total += int((thread / "schedstat").read_text().split()[0])
        return total

    def resident_bytes(self) -> int:
        """Return the resident memory that no file backs."""
        return 1024 * int((self.proc / "smaps_rollup").read_text().split("Anonymous:")[1].split()[0])

    def close(self) -> None:
        """End the process and its children."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
            self.errors.close()

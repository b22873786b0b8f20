"""One contender under one workload."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from runner.process import OUT, Child, ContenderError
from runner.registry import Contender
from runner.workloads import IDLE_CONNECTIONS, Job, Meter, Workload

*_, SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))
CERTIFICATE = str(OUT / "certificate.pem")
WARM_UP_SLICE_MS = 50

# Every JVM gets the same options. Touching the heap beforehand keeps page faults out of the rounds.
JVM_OPTIONS = "-XX:+UseSerialGC -Xms512m -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages"
JVM_OPTIONS_BY_METER = {
    # A small young generation and compiler, so that resident growth is what stays alive.
    Meter.RESIDENT: "-XX:+UseSerialGC -Xmn2m -XX:TieredStopAtLevel=1",
    # With no collector, resident growth is what was allocated.
    Meter.GARBAGE: "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -Xlog:disable",
}


class Sample(NamedTuple):
    """One round: the cost in the meter's unit, and the throughput."""

    cost: float
    per_second: float


class Server:
    """A contender's process, which can serve several workloads in turn."""

    def __init__(self, contender: Contender, workload: Workload, scratch: Path) -> None:
        self.contender = contender
        self.counts = scratch / f"{contender.name}.{workload.name}"
        address = f"unix:{self.counts}.socket" if workload.mode == "unix" else "127.0.0.1:0"
        command = [*contender.command.split(), workload.mode, address, CERTIFICATE, str(OUT / "key.pem")]
        environment = {
            "PYTHONPATH": "benches/common",
            "JDK_JAVA_OPTIONS": JVM_OPTIONS_BY_METER.get(workload.meter, JVM_OPTIONS),
        }
        if workload.meter is Meter.SYSTEM_CALLS:
            command = ["strace", "--follow-forks", "-qq", "--output", str(self.counts), *command]
        elif workload.meter is Meter.ALLOCATIONS:
            self.counts.write_bytes(bytes(8))
            environment["LD_PRELOAD"] = str((OUT / "count_allocations.so").resolve())
            environment["BENCH_COUNTER"] = str(self.counts)
        cores = {SERVER_CORE, CLIENT_CORE} if workload.meter is Meter.ELAPSED else {SERVER_CORE}
        self.child = Child(command, cores, environment)
        try:
            self.address = self.child.expect("ready" if isinstance(workload.load, Job) else "listening on ")
        except BaseException:
            self.child.close()
            raise

    def system_calls(self) -> int:
        """Count the calls that strace has logged. It logs an interrupted one twice."""
        time.sleep(0.01)  # for the calls that follow the last reply
        log = self.counts.read_bytes()
        return log.count(b"\n") - log.count(b" resumed>")

    def allocations(self) -> int:
        """Read the preloaded library's counter."""
        return memoryview(self.counts.read_bytes()).cast("Q")[0]


class Trial:
    """Holds the load's connections open from round to round."""

    def __init__(self, server: Server, workload: Workload) -> None:
        self.server = server
        self.workload = workload
        self.loads: list[Child] = []
        self.resident_before = 0
        counters: dict[Meter, Callable[[], int]] = {
            Meter.ELAPSED: time.perf_counter_ns,
            Meter.SYSTEM_CALLS: server.system_calls,
            Meter.ALLOCATIONS: server.allocations,
            Meter.GARBAGE: server.child.resident_bytes,
        }
        self.counter = counters.get(workload.meter, server.child.cpu_ns)

    def connect(self, options: str) -> None:
        """Start a load generator and wait until all its connections are served."""
        for _ in self.connect_by_lots(options):
            pass

    def connect_by_lots(self, options: str) -> Iterator[None]:
        """Do the same, and yield after each lot of connections but the last."""
        if self.workload.mode.startswith("tls-"):
            options += f" certificate={CERTIFICATE}"
        self.loads.append(
            Child([str(OUT / "load"), self.server.address, *options.split()], {CLIENT_CORE}, {})
        )
        while self.loads[-1].read_line() != "ready":
            yield
            self.loads[-1].tell()

    def idle_memory(self) -> Sample:
        """Measure growth per connection, after a first lot has paid for all that is set up once."""
        self.connect("connections=2000")
        self.loads[0].ask(100_000, 0)
        before = self.server.child.resident_bytes()
        self.connect(str(self.workload.load))
        return Sample((self.server.child.resident_bytes() - before) / IDLE_CONNECTIONS, 0)

    def burst(self) -> None:
        """Run the load once, and end it."""
        load = self.workload.load
        self.resident_before = self.server.child.resident_bytes()
        if isinstance(load, Job):
            self.run_job(load)
        else:
            self.connect(load)
            self.loads[-1].ask(1000 * self.workload.round_ms, 0)
        self.close()

    def retained(self) -> Sample:
        """Measure growth since before the burst."""
        return Sample((self.server.child.resident_bytes() - self.resident_before) / 1024, 0)

    def warm_up(self, limit_seconds: float, rate: int = 0) -> None:
        """Run one slice, and for a JVM go on until its compilers have been quiet for a while."""
        deadline = time.monotonic() + limit_seconds
        quiet_seconds = 0.0
        while quiet_seconds < 0.15 and (start := time.monotonic()) < deadline:
            compiled = self.server.child.compiler_ns()
            self.sample(WARM_UP_SLICE_MS, rate)
            if not compiled:
                return
            seconds = time.monotonic() - start
            compiling = (self.server.child.compiler_ns() - compiled) / 1e9 > 0.03 * seconds
            quiet_seconds = 0 if compiling else quiet_seconds + seconds

    def sample(self, milliseconds: int, rate: int = 0) -> Sample:
        """Run one round: a job, a closed loop, or messages at a fixed rate."""
        before = self.counter()
        if isinstance(self.workload.load, Job):
            messages, elapsed_ns = self.run_job(self.workload.load)
        else:
            messages, elapsed_ns, p99_ns = self.loads[0].ask(1000 * milliseconds, rate)
        spent = self.counter() - before
        return Sample(p99_ns / 1000 if rate else spent / messages, 1e9 * messages / elapsed_ns)

    def run_job(self, job: Job) -> tuple[int, int]:
        """Return the number of operations and the nanoseconds that they took."""
        count = job.python_operations if self.server.contender.language == "python" else job.operations
        start = time.perf_counter_ns()
        answer = self.server.child.ask(count, job.threads)
        if answer != [count]:
            raise ContenderError(f"a job of {count} was answered with {answer}")
        return count, time.perf_counter_ns() - start

    def profile(self) -> Path:
        """Record two seconds of the server with perf, and return the file."""
        path = OUT / f"{self.server.contender.name}.{self.workload.name}.perf"
        pid = str(self.server.child.process.pid)
        with subprocess.Popen(["perf", "record", "-q", "-o", path, "-p", pid, "sleep", "2"]) as perf:
            while perf.poll() is None:
                self.sample(100)
        return path

    def close(self) -> None:
        """Close the connections."""
        for load in self.loads:
            load.close()

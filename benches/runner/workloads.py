"""What is measured. Neighbours with the same mode share their warmed-up servers."""

from enum import Enum
from typing import NamedTuple


class Meter(Enum):
    """What a workload's cost is. Lower is better in each."""

    CPU = "CPU ns per message"
    ELAPSED = "elapsed ns per task"
    LATENCY = "p99 latency in µs"
    RESIDENT = "resident bytes per connection"
    RETAINED = "resident KiB left by a burst"
    SYSTEM_CALLS = "system calls per message"
    ALLOCATIONS = "malloc calls per message"
    GARBAGE = "Java heap bytes per message"


class Job(NamedTuple):
    """Work that a contender does by itself, with no load generator."""

    operations: int
    python_operations: int
    threads: int = 1


class Workload(NamedTuple):
    """A mode of the servers, and either options for the load generator or a job."""

    name: str
    mode: str
    load: str | Job
    meter: Meter = Meter.CPU
    rounds: int = 9
    round_ms: int = 20
    without: str = ""


PING_PONG = "connections=100"
PIPELINED = "connections=8 depth=128"
IDLE_CONNECTIONS = 10_000
KIB = 1024

WORKLOADS = (
    Workload("ping-pong-100", "echo", PING_PONG, rounds=40, round_ms=10),
    Workload("ping-pong-1", "echo", "connections=1", rounds=60, round_ms=5),
    Workload("ping-pong-5000", "echo", "connections=5000", rounds=30, round_ms=1),  # one message on each
    Workload("latency", "echo", PING_PONG, Meter.LATENCY, rounds=40, round_ms=8),
    Workload("bulk-16k", "echo", f"connections=8 size={16 * KIB}", rounds=21, round_ms=10),
    Workload("bulk-1m", "echo", f"connections=4 size={KIB * KIB}", rounds=15),
    # rloop 0.5 leaves its socket open after the peer's EOF, and the load waits for the close.
    Workload("churn", "echo", "connections=16 churn=1", rounds=15, round_ms=10, without="rloop"),
    Workload("lines", "lines", PIPELINED, rounds=15, round_ms=10),
    Workload("lengths", "lengths", f"{PIPELINED} prefixed=1", rounds=15, round_ms=10),
    Workload("push", "push", "connections=1 depth=4 push=1"),
    Workload("pooled", "pooled", PIPELINED),
    Workload("broadcast", "broadcast", "connections=1000 depth=16 broadcast=1", rounds=7),
    Workload("tls-lines", "tls-lines", PIPELINED),
    Workload("tls-bulk", "tls-echo", f"connections=4 size={128 * KIB}"),
    Workload("udp", "udp", "connections=64 datagrams=1", rounds=15, round_ms=10),
    Workload("unix", "unix", PING_PONG, rounds=15, round_ms=10),
    Workload("tasks-1", "tasks", Job(500_000, 40_000), Meter.ELAPSED),
    Workload("tasks-4", "tasks", Job(500_000, 40_000, threads=4), Meter.ELAPSED),
    Workload("timers", "timers", Job(1_000_000, 1_000_000), rounds=3),
    Workload("idle-memory", "lines", f"connections={IDLE_CONNECTIONS}", Meter.RESIDENT),
    Workload("system-calls", "lines", "connections=1", Meter.SYSTEM_CALLS, rounds=1, round_ms=100),
    Workload("allocations", "lines", "connections=8 depth=4", Meter.ALLOCATIONS, rounds=3),
    Workload("garbage", "lines", "connections=8 depth=16", Meter.GARBAGE, rounds=3, round_ms=100),
)

# Sizes that nothing is tuned to. A cost per message should stay level along each series, or fall.
SWEEPS = (
    *(Workload(f"size-{n}", "lines", f"connections=8 depth=16 size={n}") for n in (1, 9, 300, 5000, 70_000)),
    Workload("size-1m", "lines", f"connections=2 size={KIB * KIB}"),
    Workload("size-mixed", "lines", "connections=8 depth=100 size=3000 mixed=1"),
    *(Workload(f"depth-{n}", "lines", f"connections=8 depth={n}") for n in (1, 3, 10, 100, 1000)),
    *(Workload(f"connections-{n}", "lines", f"connections={n}") for n in (15, 150, 1500, 15_000)),
    # Every read ends inside a frame. The bare loop would send that part back too soon.
    Workload("split-depth-1", "lines", "connections=8 split=32", without="epoll"),
    Workload("split-size-300", "lines", "connections=8 depth=16 size=300 split=100", without="epoll"),
    Workload("busy-among-idle", "lines", "connections=15 idle=15000"),
    Workload("light-beside-heavy", "lines", f"{PING_PONG} heavy=4096", Meter.LATENCY, round_ms=50),
    Workload("chain", "chain", PIPELINED),
    Workload("copied", "copied", PIPELINED),
    Workload("features", "features", PIPELINED),
    Workload("features-ping-pong", "features", PING_PONG),
    *(Workload(f"timers-{n}", "timers", Job(n, n), rounds=3) for n in (10_000, 100_000)),
    Workload("bulk-128k", "echo", f"connections=4 size={128 * KIB}"),
    *(
        Workload(f"members-{n}", "broadcast", f"connections={n} depth=16 broadcast=1")
        for n in (30, 300, 3000)
    ),
    Workload("udp-1400", "udp", "connections=32 size=1400 datagrams=1"),
    Workload("sendfile-4k", "sendfile", "connections=8 size=4 file=1"),
    Workload("sendfile-1m", "sendfile", f"connections=4 size={KIB} file=1"),
    Workload("burst-timers", "timers", Job(1_000_000, 1_000_000), Meter.RETAINED),
    Workload("burst-frames", "lines", f"connections=48 size={KIB * KIB}", Meter.RETAINED),
    Workload("burst-connections", "lines", "connections=15000", Meter.RETAINED),
)

"""Runs workloads: starts and warms the servers, then interleaves their rounds."""

import math
import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from runner.process import ContenderError
from runner.registry import Contender
from runner.results import Result
from runner.trial import Server, Trial
from runner.workloads import Meter, Workload

# A workload with any other meter changes how its servers are started, or needs fresh ones.
SHARING_METERS = (Meter.CPU, Meter.ELAPSED, Meter.LATENCY)
# The languages in which a meter sees everything. A JVM's compiler calls malloc at any time, and
# Go and Python have allocators of their own.
# What a JVM or Go keeps after a burst is up to its collector.
LANGUAGES = {
    Meter.ALLOCATIONS: ("c", "c++"),
    Meter.GARBAGE: ("java",),
    Meter.RETAINED: ("c", "c++", "python"),
}
# netreel gives memory back within ten seconds.
SECONDS_AFTER_BURST = 11


class Effort(NamedTuple):
    """How much longer than its quick form each workload runs."""

    rounds: float
    round_length: int
    warm_up_seconds: float
    profile: bool


def takes_part(contender: Contender, workload: Workload) -> bool:
    """Say whether a workload can measure a contender."""
    measurable = contender.language in LANGUAGES.get(workload.meter, (contender.language,))
    return measurable and workload.mode in contender.modes.split() and contender.name != workload.without


def show_progress(text: str) -> None:
    """Overwrite the terminal's last line."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


class Session:
    """Keeps servers alive, and idle, for as long as the next workload can use them."""

    def __init__(self, effort: Effort, scratch: Path) -> None:
        self.effort = effort
        self.scratch = scratch
        self.servers: dict[str, Server] = {}
        self.trials: dict[str, Trial] = {}
        self.shared_mode: str | None = None

    def run(self, workload: Workload, contenders: Sequence[Contender]) -> Result:
        """Measure one workload. A contender that breaks is reported, and the others go on."""
        mode = workload.mode if workload.meter in SHARING_METERS else None
        if mode is None or mode != self.shared_mode:
            self.close()
        self.shared_mode = mode
        result = Result(workload.meter.value, {}, {}, {})
        for contender in contenders:
            show_progress(f"starting {contender.name}")
            with self.reporting_failure(contender.name, result):
                self.prepare(contender, workload, result)
        if workload.meter not in (Meter.RESIDENT, Meter.RETAINED):
            self.connect_and_warm_up(workload, result)
        if workload.meter is Meter.LATENCY:
            self.interleave(workload, result, self.warm_up_at_half_capacity(workload, result))
        elif workload.meter is Meter.RETAINED:
            time.sleep(SECONDS_AFTER_BURST)
            for name, trial in self.trials.items():
                result.add(name, *trial.retained())
            self.close()
        elif workload.meter is not Meter.RESIDENT:
            self.interleave(workload, result)
        show_progress("")
        for name, trial in self.trials.items():
            if self.effort.profile and name.startswith("netreel"):
                print(f"perf report --stdio -i {trial.profile()}")
        self.close_trials()
        return result

    def prepare(self, contender: Contender, workload: Workload, result: Result) -> None:
        name = contender.name
        if name not in self.servers:
            self.servers[name] = Server(contender, workload, self.scratch)
        trial = self.trials[name] = Trial(self.servers[name], workload)
        if workload.meter is Meter.RESIDENT:
            result.add(name, *trial.idle_memory())
            self.drop(name)
        elif workload.meter is Meter.RETAINED:
            trial.burst()

    def connect_and_warm_up(self, workload: Workload, result: Result) -> None:
        # Of thousands of sockets, the newest cost the kernel 5% less, so all must be equally old.
        if isinstance(workload.load, str):
            connecting = {name: trial.connect_by_lots(workload.load) for name, trial in self.trials.items()}
            shuffler = random.Random(0)
            while connecting:
                for name, lots in shuffler.sample(list(connecting.items()), len(connecting)):
                    del connecting[name]
                    with self.reporting_failure(name, result), suppress(StopIteration):
                        next(lots)
                        connecting[name] = lots
        for name, trial in list(self.trials.items()):
            show_progress(f"warming up {name}")
            with self.reporting_failure(name, result):
                trial.warm_up(self.effort.warm_up_seconds)

    def interleave(self, workload: Workload, result: Result, rate: int = 0) -> None:
        rounds = max(1, round(workload.rounds * self.effort.rounds))
        shuffler = random.Random(0)
        for number in range(rounds):
            show_progress(f"round {number + 1} of {rounds}")
            # A new order each round, so that nobody always follows the same neighbour.
            for name, trial in shuffler.sample(list(self.trials.items()), len(self.trials)):
                with self.reporting_failure(name, result):
                    result.add(name, *trial.sample(workload.round_ms * self.effort.round_length, rate))

    def warm_up_at_half_capacity(self, workload: Workload, result: Result) -> int:
        """Return one rate for all: half of what the slowest contender can do in a closed loop."""
        capacities = []
        for name, trial in list(self.trials.items()):
            with self.reporting_failure(name, result):
                capacities.append(trial.sample(2 * workload.round_ms).per_second)
        rate = math.ceil(min(capacities, default=0) / 2)
        for name, trial in list(self.trials.items()):
            with self.reporting_failure(name, result):
                trial.warm_up(self.effort.warm_up_seconds, rate)
        return rate

    @contextmanager
    def reporting_failure(self, name: str, result: Result) -> Iterator[None]:
        try:
            yield
        except ContenderError as error:
            server_words = self.servers[name].child.last_words() if name in self.servers else ""
            result.fail(name, f"{error}\n{server_words}".strip())
            self.drop(name)

    def drop(self, name: str) -> None:
        if trial := self.trials.pop(name, None):
            trial.close()
        if server := self.servers.pop(name, None):
            server.child.close()

    def close_trials(self) -> None:
        while self.trials:
            self.trials.popitem()[1].close()

    def close(self) -> None:
        """End every process."""
        for name in list(self.servers):
            self.drop(name)

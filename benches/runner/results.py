"""The samples of a run, their statistics, and the verdict on each goal."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

from runner.targets import Goal, goals_of, matches


class Estimate(NamedTuple):
    """A median, and a 95% confidence interval for it; with under nine samples, their range."""

    median: float
    low: float
    high: float


def estimate(values: Sequence[float]) -> Estimate:
    """Take the interval from order statistics, which assumes nothing about the distribution."""
    ordered = sorted(values)
    outside = max(0, math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered)) - 1) / 2))
    return Estimate(median(ordered), ordered[outside], ordered[-1 - outside])


class Verdict(NamedTuple):
    """How a contender did against a goal. `measured` is a ratio of costs, or with no peer a cost."""

    contender: str
    goal: Goal
    peer: str
    measured: Estimate

    @property
    def met(self) -> bool:
        return self.measured.median <= self.goal.limit

    @property
    def close(self) -> bool:
        """Whether another run could well go the other way."""
        return self.measured.low <= self.goal.limit < self.measured.high


@dataclass
class Result:
    """One workload: each contender's rounds, in order."""

    unit: str
    costs: dict[str, list[float]]
    per_second: dict[str, list[float]]
    failures: dict[str, str]

    def add(self, contender: str, cost: float, per_second: float) -> None:
        self.costs.setdefault(contender, []).append(round(cost, 4))
        self.per_second.setdefault(contender, []).append(round(per_second))

    def fail(self, contender: str, cause: str) -> None:
        self.costs.pop(contender, None)
        self.per_second.pop(contender, None)
        self.failures[contender] = cause

    def pool(self, earlier: Self) -> None:
        """Put another run's rounds in front. A ratio needs both contenders in every round."""
        if self.costs.keys() != earlier.costs.keys():
            raise ValueError(f"only one of the runs has {sorted(self.costs.keys() ^ earlier.costs.keys())}")
        for name in self.costs:
            self.costs[name][:0] = earlier.costs[name]
            self.per_second[name][:0] = earlier.per_second[name]

    def ranking(self) -> list[str]:
        """Return the contenders, cheapest first."""
        return sorted(self.costs, key=lambda name: median(self.costs[name]))

    def ratio(self, contender: str, peer: str) -> Estimate:
        """Compare round by round, so that the machine's drift cancels out."""
        pairs = zip(self.costs[contender], self.costs[peer], strict=True)
        return estimate([ours / theirs if theirs else math.inf for ours, theirs in pairs])

    def verdicts(self, workload: str) -> Iterator[Verdict]:
        """Judge each goal against the hardest of its peers that ran."""
        for contender in sorted(self.costs):
            for goal in goals_of(contender, workload):
                ratios = [
                    (self.ratio(contender, peer), peer) for peer in self.costs if matches(peer, goal.peers)
                ]
                if ratios:
                    measured, peer = max(ratios)
                    yield Verdict(contender, goal, peer, measured)
                elif not goal.peers:
                    yield Verdict(contender, goal, "", estimate(self.costs[contender]))


@dataclass
class Run:
    """All that results.json holds."""

    setup: dict[str, str]
    results: dict[str, Result]

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_text())
        return cls(stored["setup"], {name: Result(**result) for name, result in stored["results"].items()})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

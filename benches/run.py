"""Measure netreel beside its peers. `make bench-build` builds them; benches/README.md says more."""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from runner import report
from runner.process import OUT
from runner.registry import CONTENDERS, Contender
from runner.results import Run
from runner.session import Effort, Session, takes_part
from runner.targets import goals_of, matches
from runner.trial import CLIENT_CORE
from runner.workloads import SWEEPS, WORKLOADS, Workload

RESULTS = OUT / "results.json"


def parse_options() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", metavar="PATTERNS", help="for example 'ping-pong-*,lines'")
    add("-s", "--servers", metavar="PATTERNS", help="for example 'netreel-c,epoll,netty-*'")
    add(
        "-l",
        "--language",
        choices=("c", "c++", "java", "python"),
        help="netreel in it, and its targets' peers",
    )
    add("-q", "--quick", action="store_true", help="fewer and shorter rounds")
    add("-r", "--rounds", type=float, default=1, metavar="FACTOR", help="multiply the number of rounds")
    add("--sweeps", action="store_true", help="run the sweeps instead of the main workloads")
    add("--profile", action="store_true", help="also record netreel's servers with perf")
    add("--update", action="store_true", help=f"keep the other workloads in {RESULTS}")
    add("--pool", action="store_true", help="as --update, but add to the rounds that are there")
    add("--publish", action="store_true", help=f"run nothing; write {report.PAGE} from {RESULTS}")
    return parser.parse_args()


def choose_contenders(workload: Workload, options: argparse.Namespace) -> list[Contender]:
    """Apply the filters. Given both, a contender needs to pass only one."""
    able = [each for each in CONTENDERS if takes_part(each, workload)]
    patterns = [options.servers] if options.servers else []
    for ours in able:
        if ours.name.startswith("netreel") and ours.language == options.language:
            peers = [goal.peers for goal in goals_of(ours.name, workload.name)]
            patterns += [
                ours.name,
                *(peers or [each.name for each in able if each.language == ours.language]),
            ]
    if not options.servers and not options.language:
        return able
    return [each for each in able if matches(each.name, " ".join(patterns))]


def make_plan(options: argparse.Namespace) -> dict[Workload, list[Contender]]:
    """Return what to run, or exit with the names that a filter could have matched."""
    workloads = SWEEPS if options.sweeps else WORKLOADS
    if options.workloads:
        workloads = tuple(each for each in (*WORKLOADS, *SWEEPS) if matches(each.name, options.workloads))
    plan = {workload: chosen for workload in workloads if (chosen := choose_contenders(workload, options))}
    if not plan:
        sys.exit(
            f"the filters leave nothing to run"
            f"\nworkloads: {' '.join(each.name for each in (*WORKLOADS, *SWEEPS))}"
            f"\nservers: {' '.join(each.name for each in CONTENDERS)}"
        )
    return plan


def measure(options: argparse.Namespace) -> int:
    """Run the plan, saving after each workload. Only a broken contender makes the status non-zero."""
    plan = make_plan(options)
    effort = (
        Effort(options.rounds, 1, 4, options.profile)
        if options.quick
        else Effort(2 * options.rounds, 2, 10, options.profile)
    )
    earlier = Run.load(RESULTS).results if (options.update or options.pool) and RESULTS.exists() else {}
    run = Run(report.describe_setup(), earlier)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, closing(Session(effort, Path(scratch))) as session:
        for number, (workload, contenders) in enumerate(plan.items(), start=1):
            print(f"[{number}/{len(plan)}, {time.monotonic() - started:.0f} s] {workload.name}", flush=True)
            result = session.run(workload, contenders)
            print(report.workload_table(result), flush=True)
            if options.pool and workload.name in earlier:
                result.pool(earlier[workload.name])
            run.results[workload.name] = result
            run.save(RESULTS)
    print(f"{report.targets_table(run)}Took {time.monotonic() - started:.0f} s; the rounds are in {RESULTS}.")
    return any(run.results[workload.name].failures for workload in plan)


def main() -> int:
    """Prepare this process, whose limits and directory every child inherits."""
    options = parse_options()
    os.chdir(Path(__file__).parent.parent)
    if options.publish:
        report.publish(Run.load(RESULTS))
        return 0
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {CLIENT_CORE})
    # As an exception, so that the children are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return measure(options)


if __name__ == "__main__":
    sys.exit(main())

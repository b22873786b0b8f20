//! One turn of a loop: select, serve ready channels, run tasks, flush. Library threads, host
//! threads and embedded loops all run the same one.

mod embedded;
mod select;
mod tasks;
mod trim;

use std::sync::Arc;

pub use embedded::{run_once, run_until_idle};

use crate::channel::{Command, LoopShared, Reactor, Task};
use crate::error::{Error, Result, contain};
use crate::executor::Taken;
use crate::selector::{Events, SpinDetector};
use crate::status::NETREEL_ERR_WRONG_THREAD;
use crate::sys::{Elastic, Nanos};

const EVENTS_PER_TURN: usize = 1024;
/// A batch host's replies can make more events for it. After this many rounds they wait a turn.
const SETTLE_ROUNDS: usize = 3;

struct EventLoop {
    reactor: Reactor,
    state: TurnState,
}

struct TurnState {
    events: Events,
    spin: SpinDetector,
    commands: Elastic<Command>,
    /// Taken from the shared queue and not yet run.
    tasks: Taken<Task>,
    /// While tasks are streaming in, when to fetch the next lot.
    next_refill: Option<Nanos>,
    /// When to give back memory that has gone unused, or never.
    next_trim: Nanos,
    /// When the last turn ended.
    clock: Nanos,
    /// While winding down: when the quiet period began, and how many tasks had run by then.
    /// Not an `Option`, whose unset half the optimiser compares and valgrind then reports.
    quiet: (Nanos, u64),
    /// When it ends, or never.
    quiet_end: Nanos,
}

/// Makes the calling thread the loop's, until its group has shut down.
pub fn run(shared: &Arc<LoopShared>) -> Result {
    if shared.group.options.embedded {
        while !run_once(shared, Nanos::MAX)? {}
        return Ok(());
    }
    let mut event_loop = EventLoop::claim(shared)?;
    while !event_loop.turn(Nanos::MAX) {}
    event_loop.end();
    Ok(())
}

impl EventLoop {
    fn claim(shared: &Arc<LoopShared>) -> Result<Self> {
        let Some(selector) = shared.claim() else {
            let why = if shared.is_own_thread() {
                "is running this call"
            } else {
                "is not waiting for this thread"
            };
            return Err(Error::new(
                NETREEL_ERR_WRONG_THREAD,
                format!("loop {} {why}", shared.name),
            ));
        };
        let state = TurnState {
            events: Events::with_capacity(EVENTS_PER_TURN),
            spin: SpinDetector::new(shared.group.options.rebuild_threshold),
            commands: Elastic::default(),
            tasks: Taken::default(),
            next_refill: None,
            next_trim: Nanos::MAX,
            clock: shared.now(),
            quiet: (Nanos::MAX, u64::MAX),
            quiet_end: Nanos::MAX,
        };
        Ok(Self { reactor: Reactor::new(shared.clone(), selector), state })
    }

    /// Waits at most `timeout`. Returns whether the loop has finished.
    fn turn(&mut self, timeout: Nanos) -> bool {
        let Self { reactor, state } = self;
        let finished = reactor.enter(|| {
            contain(|| {
                state.turn(reactor, timeout);
                reactor.shared.is_stopping() && state.wind_down(reactor)
            })
        });
        finished.unwrap_or_else(|bug| {
            tracing::error!("loop {} carries on after an {bug}", reactor.shared.name);
            false
        })
    }

    fn end(self) {
        let shared = self.reactor.shared.clone();
        drop(self);
        shared.end();
    }
}

impl TurnState {
    #[inline]
    fn turn(&mut self, reactor: &Reactor, timeout: Nanos) {
        let (shared, metrics) = (&*reactor.shared, &*reactor.shared.metrics);
        let started = self.select(reactor, timeout);
        metrics.idle_time.add(started.saturating_sub(self.clock));

        reactor.serve_ready();
        if shared.has_commands() {
            self.run_commands(reactor, false);
        }
        reactor.run_batches();

        let task_time = self.run_tasks(reactor, started);

        for round in 1..=SETTLE_ROUNDS {
            reactor.settle_all();
            if round == SETTLE_ROUNDS || !reactor.is_unsettled() {
                break;
            }
            reactor.run_batches();
        }

        self.clock = shared.now();
        let busy = self.clock.saturating_sub(started);
        metrics.io_time.add(busy.saturating_sub(task_time));
        metrics.task_time.add(task_time);
        metrics.longest_turn.raise_to(busy);
        metrics.turns.add(1);
        self.trim_if_due(reactor);
    }

    fn run_commands(&mut self, reactor: &Reactor, last: bool) {
        reactor.shared.take_commands(&mut self.commands, last);
        for command in self.commands.shorten().drain(..) {
            // One command's bug must not lose the others.
            if let Err(bug) = contain(|| reactor.obey(command)) {
                tracing::error!("loop {} carries on after an {bug}", reactor.shared.name);
            }
        }
    }

    /// The group has no channels left. Returns whether the loop is done too.
    fn wind_down(&mut self, reactor: &Reactor) -> bool {
        let shared = &reactor.shared;
        let Some(drain) = shared.group.drain() else { return false };
        reactor.end_sources();
        reactor.close_timers();
        let (now, tasks_run) = (shared.now(), shared.metrics.tasks_run.get());
        if self.quiet.1 != tasks_run {
            self.quiet = (now, tasks_run);
        }
        self.quiet_end = self.quiet.0.saturating_add(drain.quiet_period).min(drain.deadline);
        if now < self.quiet_end {
            return false;
        }
        self.run_last_tasks(reactor);
        self.run_commands(reactor, true);
        true
    }
}

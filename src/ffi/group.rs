//! Event-loop groups.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::arguments::{
    self, Owned, Put, User, optional_text, or, output, put_sized, switch, within,
};
use super::errors::{c_string, from_status, guard};
use super::library::prepare;
use super::{netreel_group, netreel_loop, netreel_metrics, netreel_release};
use crate::channel::{Launcher, LoopOptions, LoopShared};
use crate::error::{Error, Result};
use crate::group::{self, Chooser, Group, MAX_THREADS};
use crate::handle;
use crate::status::{NETREEL_ERR_WRONG_THREAD, NETREEL_OK, Status};

/// Each loop in turn.
pub const NETREEL_CHOOSER_ROUND_ROBIN: u32 = 0;
/// The loop with the fewest channels.
pub const NETREEL_CHOOSER_LEAST_CONNECTIONS: u32 = 1;

/// Options for `netreel_group_new`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_group_options {
    /// `sizeof(netreel_group_options)`.
    pub size: usize,
    /// Threads are called NAME-0, NAME-1 and so on. Default `"netreel"`.
    pub name: *const c_char,
    /// The number of loops, up to 1024. Default `NETREEL_THREADS` from the environment, else twice
    /// the CPUs that the process may use.
    pub threads: u32,
    /// A `NETREEL_CHOOSER_*` value.
    pub chooser: u32,
    /// The percentage of a busy loop's time that goes to I/O rather than tasks, from 1 to 100.
    /// At 100, a turn runs every task that was waiting. Default 50.
    pub io_ratio: u32,
    /// Makes one loop that has no thread: the caller runs it with `netreel_loop_run_once`.
    pub embedded: u32,
    /// How many users' tasks may wait on each loop, at least 16. Default 4,194,304.
    pub max_pending_tasks: u64,
    /// After so many premature selects in a row, a loop rebuilds its selector. Default
    /// `NETREEL_REBUILD_THRESHOLD` from the environment, else 512. `NETREEL_UNLIMITED` here, or
    /// `off` there, is never.
    pub rebuild_threshold: u64,
    /// How long an idle loop polls before it sleeps. Default: not at all.
    pub busy_poll_ns: u64,
    /// A callback that takes longer is logged. Default 500 ms.
    pub slow_callback_ns: u64,
    /// The buffer space that all channels together may hold. Past it, the largest stalled holder
    /// is aborted. Default 1 GiB.
    pub buffer_budget_bytes: u64,
    /// Replaces `chooser`. Returns a loop's index, which is taken modulo `count`. It runs on
    /// whichever thread needs a loop, and on several at once.
    pub choose: Option<extern "C" fn(count: u32, user: *mut c_void) -> u32>,
    /// Supplies a loop's thread, which must call `netreel_loop_run(event_loop)`. It runs on the
    /// thread that first uses the loop, and a status other than `NETREEL_OK` fails that use.
    pub thread_factory: Option<
        extern "C" fn(event_loop: netreel_loop, name: *const c_char, user: *mut c_void) -> Status,
    >,
    /// The last callback for `user`, when every loop has stopped. Any thread.
    pub on_terminated: netreel_release,
    /// For the three callbacks above.
    pub user: *mut c_void,
}

/// Options for `netreel_group_shutdown`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_shutdown_options {
    /// `sizeof(netreel_shutdown_options)`.
    pub size: usize,
    /// Channels that are still busy after this long are aborted. Default 15 s.
    pub timeout_ns: u64,
    /// A loop stops only after this long without a task. Default: at once.
    pub quiet_period_ns: u64,
}

impl netreel_group_options {
    fn loop_options(&self) -> Result<LoopOptions> {
        let defaults = group::default_loop_options();
        Ok(LoopOptions {
            io_ratio: within(or(self.io_ratio.into(), defaults.io_ratio), 1..=100, "io_ratio")?,
            max_pending_tasks: within(
                or(self.max_pending_tasks, defaults.max_pending_tasks),
                16..=u64::MAX,
                "max_pending_tasks",
            )?,
            rebuild_threshold: match self.rebuild_threshold {
                0 => group::default_rebuild_threshold()?,
                threshold => threshold,
            },
            busy_poll: self.busy_poll_ns,
            slow_callback: or(self.slow_callback_ns, defaults.slow_callback),
            buffer_budget: or(self.buffer_budget_bytes, defaults.buffer_budget),
            embedded: switch(self.embedded, false, "embedded")?,
            virtual_clock: false,
        })
    }

    fn loop_count(&self, embedded: bool) -> Result<u64> {
        match self.threads {
            0 | 1 if embedded && self.thread_factory.is_none() => Ok(1),
            _ if embedded => {
                Err(Error::invalid("an embedded group has one loop and no thread factory"))
            }
            0 => group::default_threads(),
            threads => within(threads.into(), 1..=MAX_THREADS, "threads"),
        }
    }

    fn make_chooser(&self) -> Result<Chooser> {
        let user = User::new(self.user);
        Ok(match (self.choose, self.chooser) {
            (Some(choose), _) => Chooser::Custom(Box::new(move |count| {
                choose(count as u32, user.pointer()) as usize
            })),
            (None, NETREEL_CHOOSER_ROUND_ROBIN) => Chooser::RoundRobin(0.into()),
            (None, NETREEL_CHOOSER_LEAST_CONNECTIONS) => Chooser::LeastConnections(0.into()),
            (None, other) => {
                return Err(Error::invalid(format!(
                    "chooser is {other}, not a NETREEL_CHOOSER_* value"
                )));
            }
        })
    }

    fn launcher(&self) -> Option<Launcher> {
        let (factory, user) = (self.thread_factory?, User::new(self.user));
        Some(Box::new(move |shared: &Arc<LoopShared>| {
            match factory(shared.id.into(), c_string(&shared.name).as_ptr(), user.pointer()) {
                NETREEL_OK => Ok(()),
                status => Err(from_status(status, "the thread factory")),
            }
        }))
    }
}

impl netreel_group {
    pub(super) fn find(self) -> Result<Arc<Group>> {
        handle::lookup(self.id)
    }
}

/// Makes a group. A loop's thread starts when the loop is first used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_new(
    options: *const netreel_group_options,
    group: *mut netreel_group,
) -> Status {
    guard(|| {
        prepare()?;
        // SAFETY: the pointer contract.
        let (options, out) = unsafe { (arguments::options(options)?, output(group, "group")?) };
        // SAFETY: the pointer contract.
        let name = unsafe { optional_text(options.name, "name") }?.unwrap_or("netreel");
        let loop_options = options.loop_options()?;
        let size = options.loop_count(loop_options.embedded)? as usize;
        let group = Arc::new(Group::new(
            name,
            size,
            loop_options,
            options.make_chooser()?,
            options.launcher(),
        )?);
        let id = handle::insert(group.clone()).inspect_err(|_| group.shut_down(0, 0))?;
        let user = Owned(User::new(options.user), options.on_terminated);
        group.core.terminated.then(move || drop(user));
        out.put(netreel_group { id })
    })
}

/// Starts a draining shutdown and returns at once. Servers that use the group stop accepting,
/// handlers get `on_shutdown`, each channel closes when its work in flight is done, timers are
/// cancelled, queued tasks run, and the loops stop. Accepted channels close before the others, so
/// that an upstream can still answer them. Any thread.
///
/// A later call that sets `timeout_ns` brings the deadline and the quiet period forward, if its own
/// are sooner, and never puts them back. One that does not set it changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_shutdown(
    group: netreel_group,
    options: *const netreel_shutdown_options,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let options = unsafe { arguments::options(options) }?;
        group.find()?.shut_down(options.timeout_ns, options.quiet_period_ns);
        Ok(())
    })
}

/// Waits until the group has shut down and its threads have ended. Fails with
/// `NETREEL_ERR_TIMED_OUT` after `timeout_ns`, or if user code is still running at the shutdown's
/// deadline. An embedded loop's own thread may wait between turns, and runs the loop meanwhile.
///
/// Code that the group has to wait for gets `NETREEL_ERR_WRONG_THREAD` at once: a callback on one
/// of its loops, a pooled handler of one of its channels, or a pool job that reports to it.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_group_await(group: netreel_group, timeout_ns: u64) -> Status {
    guard(|| group.find()?.wait(timeout_ns))
}

/// Shuts the group down, waits for it as `netreel_group_await` does, and frees the handle. A
/// shutdown that has begun keeps its deadline. Where that wait would be on the wrong thread, it
/// succeeds without waiting. The handle is freed after a timeout too.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_group_free(group: netreel_group) -> Status {
    guard(|| {
        let found = group.find()?;
        found.shut_down(0, 0);
        // Handlers may use the handle for as long as they run.
        let waited = found.wait(u64::MAX);
        handle::remove::<Group>(group.id)?;
        waited.or_else(
            |error| if error.status() == NETREEL_ERR_WRONG_THREAD { Ok(()) } else { Err(error) },
        )
    })
}

/// The number of loops. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_size(group: netreel_group, count: *mut u32) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe { output(count, "count") }?.put(group.find()?.loops.len() as u32))
}

/// The loop at `index`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_loop(
    group: netreel_group,
    index: u32,
    event_loop: *mut netreel_loop,
) -> Status {
    guard(|| {
        let group = group.find()?;
        within(index.into(), 0..=group.loops.len() as u64 - 1, "index")?;
        // SAFETY: the pointer contract.
        unsafe { output(event_loop, "event_loop") }?.put(group.loops[index as usize].id.into())
    })
}

/// The loop that the chooser picks next. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_next(
    group: netreel_group,
    event_loop: *mut netreel_loop,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe { output(event_loop, "event_loop") }?.put(group.find()?.next()?.id.into()))
}

/// The totals of the group's loops, after shutdown too. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_group_metrics(
    group: netreel_group,
    metrics: *mut netreel_metrics,
) -> Status {
    guard(|| {
        let mut totals = netreel_metrics::default();
        group.find()?.loops.iter().for_each(|shared| totals.add(shared));
        // SAFETY: the pointer contract, and the struct is all 64-bit fields.
        unsafe { put_sized(metrics, &totals, "metrics") }
    })
}

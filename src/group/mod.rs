//! Groups: loops, their threads, and choosing among them.

mod chooser;
mod defaults;
mod embedded_channel;
mod pooled;

use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

pub use chooser::Chooser;
pub(crate) use defaults::MAX_THREADS;
pub use defaults::{default_loop_options, default_rebuild_threshold, default_threads, variable};
pub use embedded_channel::EmbeddedChannel;
pub use pooled::PooledWork;

use crate::channel::{GroupCore, Launcher, LoopOptions, LoopShared, Server};
use crate::error::{Doing, Error, Result};
use crate::event_loop;
use crate::executor::Latch;
use crate::handle::{Kind, Object};
use crate::status::{NETREEL_ERR_TIMED_OUT, NETREEL_ERR_WRONG_THREAD};
use crate::sys::{self, MILLISECOND, Nanos, lock};

/// Aborting what is left at the deadline takes a moment too.
const PAST_DEADLINE: Nanos = 500 * MILLISECOND;

pub struct Group {
    pub core: Arc<GroupCore>,
    pub loops: Vec<Arc<LoopShared>>,
    chooser: Chooser,
    threads: Arc<Mutex<Vec<JoinHandle<()>>>>,
    /// Servers that hand their connections to this group.
    servers: Mutex<Vec<Weak<Server>>>,
}

impl Object for Group {
    const KIND: Kind = Kind::Group;
}

impl Group {
    /// Without a `factory`, the library starts its own threads.
    pub fn new(
        name: &str,
        size: usize,
        options: LoopOptions,
        chooser: Chooser,
        factory: Option<Launcher>,
    ) -> Result<Self> {
        let threads: Arc<Mutex<Vec<_>>> = Arc::default();
        let started = threads.clone();
        let own_threads = move |shared: &Arc<LoopShared>| {
            if !options.embedded {
                let (name, shared) = (shared.name.clone(), shared.clone());
                // Holding the lock lets nobody see the loop end before its thread is listed.
                let mut started = lock(&started);
                let thread = sys::spawn(name, move || drop(event_loop::run(&shared)));
                started.push(thread.doing("starting a loop's thread")?);
            }
            Ok(())
        };
        let core = GroupCore::new(options, factory.unwrap_or(Box::new(own_threads)));
        let mut group =
            Self { core, loops: Vec::new(), chooser, threads, servers: Mutex::default() };
        group.add_loops(name, size).inspect_err(|_| group.shut_down(0, 0))?;
        Ok(group)
    }

    fn add_loops(&mut self, name: &str, size: usize) -> Result {
        for index in 0..size {
            self.loops.push(LoopShared::new(&self.core, format!("{name}-{index}"))?);
        }
        if self.core.options.embedded { self.loops[0].ensure_started() } else { Ok(()) }
    }

    pub fn next(&self) -> Result<Arc<LoopShared>> {
        self.chooser.choose(&self.core, &self.loops).cloned()
    }

    pub fn serve(&self, server: &Arc<Server>) {
        let mut servers = lock(&self.servers);
        servers.retain(|server| server.strong_count() > 0);
        servers.push(Arc::downgrade(server));
        drop(servers);
        if self.core.drain().is_some() {
            server.close();
        }
    }

    /// A `timeout` of zero is the default, and leaves a shutdown that has begun as it is.
    pub fn shut_down(&self, timeout: Nanos, quiet_period: Nanos) {
        let now = self.loops.first().map_or(0, |first| first.now());
        self.core.begin_drain(now, timeout, quiet_period);
        let servers = std::mem::take(&mut *lock(&self.servers));
        servers.iter().filter_map(Weak::upgrade).for_each(|server| server.close());
    }

    pub fn wait(&self, timeout: Nanos) -> Result {
        PooledWork::check_group(&self.core)?;
        let give_up = sys::now().saturating_add(timeout);
        let timed_out = |why| Err(Error::new(NETREEL_ERR_TIMED_OUT, why));
        if !wait_for(&self.core.draining, give_up, &self.loops)? {
            return timed_out("the group has not been shut down");
        }
        let overdue = || {
            self.core.drain().map_or(give_up, |drain| drain.deadline.saturating_add(PAST_DEADLINE))
        };
        // Another thread may bring the deadline forward, though never into the past.
        let next_look = || give_up.min(overdue()).min(sys::now() + PAST_DEADLINE);
        while !wait_for(&self.core.terminated, next_look(), &self.loops)? {
            if overdue() <= give_up.min(sys::now()) {
                return timed_out(
                    "user code was still running at the shutdown deadline; the group ends when it returns",
                );
            }
            if give_up <= sys::now() {
                return timed_out("the group is still shutting down");
            }
        }
        // A loop's own thread gets here from `on_terminated`, while somebody else may be joining it.
        if !self.loops.iter().any(|shared| shared.is_own_thread()) {
            lock(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
        }
        Ok(())
    }
}

/// Waits for something that `loops` bring about, and returns whether it happened by `give_up`.
/// An embedded loop that nobody else would run is run meanwhile.
pub fn wait_for(latch: &Latch, give_up: Nanos, loops: &[Arc<LoopShared>]) -> Result<bool> {
    let left = || if give_up == Nanos::MAX { give_up } else { give_up.saturating_sub(sys::now()) };
    let unowned =
        |shared: &LoopShared| shared.group.options.embedded && shared.thread.get().is_none();
    let own = loops.iter().find(|shared| shared.is_own_thread() || (unowned(shared) && left() > 0));
    match own {
        _ if latch.is_open() => Ok(true),
        None => Ok(latch.wait(left())),
        Some(own) if own.group.options.embedded => {
            while !event_loop::run_once(own, left().min(10 * MILLISECOND))?
                && !latch.is_open()
                && left() > 0
            {}
            Ok(latch.wait(left()))
        }
        Some(own) => Err(Error::new(
            NETREEL_ERR_WRONG_THREAD,
            format!("loop {} cannot wait for itself", own.name),
        )),
    }
}

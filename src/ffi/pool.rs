//! Worker pools: plain jobs, and handlers that may block.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};

use super::arguments::{self, Put, User, null, optional_text, or, output, within};
use super::errors::guard;
use super::handler::Foreign;
use super::library::prepare;
use super::{netreel_callback, netreel_handler, netreel_loop, netreel_pipeline, netreel_pool};
use crate::channel::{Command, LoopShared, Reactor, Ticket, calls};
use crate::error::{Error, Result};
use crate::executor::{self, Callback};
use crate::group::PooledWork;
use crate::handle::{self, ContextId};
use crate::handlers::batch::numbers::{
    NETREEL_RECORD_ADDED, NETREEL_RECORD_FRAMES, NETREEL_RECORD_REMOVED,
};
use crate::handlers::batch::{self, BatchHandler};
use crate::pipeline::{Batch, BatchHost, Deferred, Event, FRAME_HEADER};
use crate::status::Status;
use crate::sys::lock;

const DEFAULT_THREADS: u64 = 64;
const MAX_THREADS: u64 = 16_384;

type Pool = executor::Pool<Job>;

enum Job {
    /// With where and how to report that it is done.
    Plain(extern "C" fn(*mut c_void), User, Option<(Arc<LoopShared>, Ticket, Callback)>),
    /// One channel's records for a pooled handler.
    Run(Arc<Pooled>, ContextId, Vec<u8>),
}

impl executor::Job for Job {
    fn run(self) {
        match self {
            Self::Plain(work, user, None) => work(user.pointer()),
            Self::Plain(work, user, Some((shared, ticket, on_done))) => {
                PooledWork::Job(shared.clone()).run(|| work(user.pointer()));
                // The ticket keeps the loop alive, so this cannot fail.
                let _ = shared.submit(Command::JobDone(on_done, ticket));
            }
            Self::Run(pooled, context, records) => {
                let taken =
                    PooledWork::Handler(context.channel()).run(|| pooled.run(context, &records));
                // The handler may be released as soon as its last run has ended.
                drop(pooled);
                let _ = calls::defer(context.channel(), Deferred::Take(context.handler(), taken));
            }
        }
    }
}

/// Options for `netreel_pool_new`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_pool_options {
    /// `sizeof(netreel_pool_options)`.
    pub size: usize,
    /// Threads are called NAME-0, NAME-1 and so on. Default `"pool"`.
    pub name: *const c_char,
    /// How many plain jobs may wait. Default 1,048,576.
    pub max_pending_jobs: u64,
    /// The most threads. They start as work finds all others busy. Default 64.
    pub threads: u32,
}

/// Makes a pool, with one thread so far. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pool_new(
    options: *const netreel_pool_options,
    pool: *mut netreel_pool,
) -> Status {
    guard(|| {
        prepare()?;
        // SAFETY: the pointer contract.
        let (options, out) = unsafe { (arguments::options(options)?, output(pool, "pool")?) };
        // SAFETY: the pointer contract.
        let name = unsafe { optional_text(options.name, "name") }?.unwrap_or("pool");
        let threads =
            within(or(options.threads.into(), DEFAULT_THREADS), 1..=MAX_THREADS, "threads")?
                as usize;
        let pool = Pool::new(name.to_owned(), threads, or(options.max_pending_jobs, 1 << 20))?;
        out.put(netreel_pool { id: handle::insert(Arc::new(pool))? })
    })
}

/// Frees the handle. Except on a loop or in the pool, it first waits until the pool is idle. The
/// threads end once no recipe, server or channel has one of the pool's handlers.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_pool_free(pool: netreel_pool) -> Status {
    guard(|| {
        let pool = handle::remove::<Pool>(pool.id)?;
        if Reactor::current(|reactor| reactor.is_none()) {
            pool.wait_until_idle();
        }
        Ok(())
    })
}

/// Runs `work` on the pool and then, if it is not NULL, `on_done` on `event_loop`, whose group
/// does not finish shutting down before that. Fails with `NETREEL_ERR_QUEUE_FULL` at
/// `max_pending_jobs`. Without `on_done`, `event_loop` is not used. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_pool_submit(
    pool: netreel_pool,
    work: Option<extern "C" fn(user: *mut c_void)>,
    event_loop: netreel_loop,
    on_done: netreel_callback,
    user: *mut c_void,
) -> Status {
    guard(|| {
        let (pool, work) = (handle::lookup::<Pool>(pool.id)?, work.ok_or_else(|| null("work"))?);
        let report = || -> Result<_> {
            let shared = LoopShared::find(event_loop.parse()?)?;
            let ticket = shared.group.ticket(true)?;
            shared.ensure_started()?;
            Ok((shared, ticket, arguments::callback(on_done, user)?))
        };
        let (report, user) = (on_done.map(|_| report()).transpose()?, User::new(user));
        pool.try_execute(Job::Plain(work, user, report))
    })
}

/// Adds an inbound handler whose callbacks run on `pool`, where they may block. It sees a
/// channel's events in order and one at a time, on any of the pool's threads, and counts as work
/// in flight. A pause, close or pipeline change that it makes applies from the next frame. The
/// channel pauses while 256 KiB wait for it. Its timers and completions run on the loop.
///
/// Put it directly behind its decoder. With another reading handler in between, each frame waits
/// until the last has been handled, which costs tens of microseconds a frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_pipeline_add_pooled(
    pipeline: netreel_pipeline,
    name: *const c_char,
    handler: *const netreel_handler,
    user: *mut c_void,
    pool: netreel_pool,
) -> Status {
    guard(|| {
        // SAFETY: the pointer contract.
        let (table, pool) =
            (unsafe { netreel_handler::read(handler) }?, handle::lookup::<Pool>(pool.id)?);
        if table.on_decode.is_some() || table.on_write.is_some() || table.operates() {
            return Err(Error::invalid(
                "a pooled handler cannot decode or take outbound operations",
            ));
        }
        let pooled = || Pooled {
            foreign: Foreign { table, shared: User::new(user) },
            users: Mutex::default(),
        };
        // SAFETY: the pointer contract.
        unsafe {
            pipeline.add(name, || BatchHandler(PoolHost { pool, pooled: Arc::new(pooled()) }))
        }
    })
}

/// A batch host like Python's or Java's, that hands each channel's run to a pool thread.
struct PoolHost {
    pool: Arc<Pool>,
    pooled: Arc<Pooled>,
}

struct Pooled {
    foreign: Foreign,
    /// What `on_added` returned for each channel.
    users: Mutex<HashMap<ContextId, User>>,
}

impl BatchHost for PoolHost {
    fn key(&self) -> usize {
        Arc::as_ptr(&self.pooled).addr()
    }

    fn tag(&self) -> u64 {
        0
    }

    fn defers(&self) -> bool {
        true
    }

    fn deliver(&self, Batch { events, .. }: Batch<'_>, _: &mut [u8]) -> usize {
        let mut rest = &events[FRAME_HEADER..];
        while let Some(context) = batch::next_context(rest) {
            let start = rest;
            while batch::next_context(rest) == Some(context)
                && batch::next_record(&mut rest).is_some()
            {}
            let (run, pooled) = (start[..start.len() - rest.len()].to_vec(), self.pooled.clone());
            self.pool.execute(Job::Run(pooled, context, run));
        }
        0
    }
}

impl Pooled {
    /// Returns how many frames were taken. The channel outlives its run, so no call here fails.
    fn run(&self, context: ContextId, mut records: &[u8]) -> usize {
        let (foreign, ctx, mut taken) = (&self.foreign, context.into(), 0);
        let own_user = foreign.table.on_added.is_some();
        let mut user = own_user
            .then(|| lock(&self.users).get(&context).copied())
            .flatten()
            .unwrap_or(foreign.shared);
        while let Some(record) = batch::next_record(&mut records) {
            match record.kind {
                NETREEL_RECORD_ADDED if own_user => {
                    user = foreign.tell_added(ctx);
                    lock(&self.users).insert(context, user);
                }
                NETREEL_RECORD_REMOVED => {
                    own_user.then(|| lock(&self.users).remove(&context));
                    foreign.table.on_removed.inspect(|removed| removed(ctx, user.pointer()));
                }
                NETREEL_RECORD_FRAMES => taken = self.read(context, record.payload, user),
                _ => {
                    let passed_on =
                        record.event().and_then(|event| foreign.tell(ctx, event, user.pointer()));
                    passed_on.map(|event| calls::fire(context, event));
                }
            }
        }
        taken
    }

    fn read(&self, context: ContextId, frames: &[u8], user: User) -> usize {
        let on_read = self.foreign.table.on_read;
        let taken = calls::inspect(context.channel(), |mailbox| {
            let frames = batch::messages(frames).take_while(|_| !mailbox.is_interrupted());
            Ok(frames.fold(0, |taken, frame| {
                match on_read {
                    Some(on_read) => {
                        on_read(context.into(), frame.as_ptr(), frame.len(), user.pointer())
                    }
                    None => drop(calls::fire_read(context, frame)),
                }
                taken + 1
            }))
        });
        if self.foreign.tell(context.into(), Event::ReadComplete, user.pointer()).is_some()
            && on_read.is_none()
        {
            let _ = calls::fire(context, Event::ReadComplete);
        }
        taken.unwrap_or(0)
    }
}

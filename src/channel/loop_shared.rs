//! The half of a loop that any thread may touch.

use std::cell::Cell;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use crossbeam_utils::CachePadded;

use super::lifecycle::Connected;
use super::listener::Unclaimed;
use super::loop_timers::TimerQueue;
use super::mailbox::Mailboxes;
use super::metrics::{Counter, Metrics};
use super::{GroupCore, Reactor, Ticket};
use crate::error::{Error, Result};
use crate::executor::{Callback, TaskQueue};
use crate::handle::{ChannelId, Floors, Kind, LoopDirectory, LoopId, is_inherited};
use crate::pipeline::Buffers;
use crate::selector::{Selector, Waker};
use crate::status::{NETREEL_ERR_SHUT_DOWN, NETREEL_ERR_WRONG_THREAD};
use crate::sys::{self, Elastic, Nanos, lock};

static LOOPS: LoopDirectory<LoopShared> = LoopDirectory::new();

const RECENT_LOOPS: usize = 8;

thread_local! {
    static RECENT: [Cell<Option<Arc<LoopShared>>>; RECENT_LOOPS] = const { [const { Cell::new(None) }; RECENT_LOOPS] };
}

#[derive(Clone, Copy)]
pub enum Task {
    Plain(Callback),
    /// Runs at the end of the turn in which its place in the queue comes up.
    Tail(Callback),
}

/// The library's own hand-overs. No limit applies to them.
pub enum Command {
    Mail(ChannelId),
    Open(ChannelId, Connected, Unclaimed),
    /// A pool job has returned. Its ticket has kept the loop alive.
    JobDone(Callback, Ticket),
    Call(Box<dyn FnOnce(&Reactor) + Send>),
}

#[derive(Default)]
struct Commands {
    queued: Elastic<Command>,
    closed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unstarted,
    Launching(ThreadId),
    Started,
    Ended,
}

struct Start {
    phase: Phase,
    /// Opened by whoever starts the loop, so that a failure has a caller to go to.
    selector: Option<Selector>,
}

pub struct LoopShared {
    pub id: LoopId,
    pub name: String,
    pub group: Arc<GroupCore>,
    pub waker: CachePadded<Waker>,
    pub tasks: TaskQueue<Task>,
    pub metrics: CachePadded<Metrics>,
    pub user: AtomicUsize,
    pub thread: OnceLock<ThreadId>,
    pub beacon: OnceLock<i32>,
    pub(super) timers: TimerQueue,
    pub(super) mailboxes: Mailboxes,
    /// For the inboxes, which other threads fill.
    pub(super) mail_buffers: Mutex<Buffers>,
    /// How bad this loop's worst holder of buffers is, as far as the loop has noticed.
    pub(super) worst_holder: Counter,
    commands: CachePadded<Mutex<Commands>>,
    has_commands: AtomicBool,
    /// Whether the timers or the mail buffers may have memory to give back.
    has_surplus: AtomicBool,
    started: AtomicBool,
    stopping: AtomicBool,
    ended: AtomicBool,
    start: Mutex<Start>,
    launched: Condvar,
    virtual_now: Option<AtomicU64>,
}

pub(super) fn shut_down() -> Error {
    Error::new(NETREEL_ERR_SHUT_DOWN, "the loop has shut down")
}

impl LoopShared {
    pub fn new(group: &Arc<GroupCore>, name: String) -> Result<Arc<Self>> {
        let shared = LOOPS.insert(|id, floors| Self {
            id,
            name,
            group: group.clone(),
            waker: CachePadded::default(),
            tasks: TaskQueue::new(group.options.max_pending_tasks),
            metrics: CachePadded::default(),
            user: 0.into(),
            thread: OnceLock::new(),
            beacon: OnceLock::new(),
            timers: TimerQueue::new(floors.timers),
            mailboxes: Mailboxes::new(floors.channels),
            mail_buffers: Mutex::new(Buffers::beside(group.options.buffer_budget)),
            worst_holder: Counter::default(),
            commands: CachePadded::default(),
            has_commands: false.into(),
            has_surplus: false.into(),
            started: false.into(),
            stopping: false.into(),
            ended: false.into(),
            start: Mutex::new(Start { phase: Phase::Unstarted, selector: None }),
            launched: Condvar::new(),
            virtual_now: group.options.virtual_clock.then(|| AtomicU64::new(sys::SECOND)),
        })?;
        group.enrol(&shared);
        Ok(shared)
    }

    #[inline]
    pub fn with<R>(id: LoopId, body: impl FnOnce(&Arc<Self>) -> Result<R>) -> Result<R> {
        Self::at(id.index(), Kind::Loop, |shared| {
            if shared.id == id { body(shared) } else { Err(Kind::Loop.stale()) }
        })
    }

    pub fn find(id: LoopId) -> Result<Arc<Self>> {
        Self::with(id, |shared| Ok(shared.clone()))
    }

    /// The loop at a handle's index. A thread mostly talks to the same few loops, so it keeps
    /// them, and a call writes no cache line that other producers need.
    #[inline]
    pub fn at<R>(
        index: u16,
        wanted: Kind,
        body: impl FnOnce(&Arc<Self>) -> Result<R>,
    ) -> Result<R> {
        let way = usize::from(index) % RECENT_LOOPS;
        let is_current = |shared: &Arc<Self>| {
            shared.id.index() == index && !shared.ended.load(Ordering::Acquire)
        };
        let recent = (!is_inherited(index))
            .then(|| RECENT.try_with(|recent| recent[way].take()).ok())
            .flatten();
        let shared = match recent.flatten() {
            Some(shared) if is_current(&shared) => shared,
            other => {
                // A forked child never drops what it inherited.
                other
                    .into_iter()
                    .filter(|shared| is_inherited(shared.id.index()))
                    .for_each(mem::forget);
                LOOPS.get(index, wanted)?
            }
        };
        let result = body(&shared);
        let _ = RECENT.try_with(|recent| recent[way].set(Some(shared)));
        result
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.virtual_now.as_ref().map_or_else(sys::now, |now| now.load(Ordering::Relaxed))
    }

    pub fn set_virtual_time(&self, time: Nanos) {
        if let Some(now) = &self.virtual_now {
            now.store(time, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn ensure_started(self: &Arc<Self>) -> Result {
        if self.started.load(Ordering::Acquire) { Ok(()) } else { self.launch() }
    }

    #[cold]
    fn launch(self: &Arc<Self>) -> Result {
        let me = thread::current().id();
        let elsewhere =
            |start: &mut Start| matches!(start.phase, Phase::Launching(thread) if thread != me);
        let mut start = self
            .launched
            .wait_while(lock(&self.start), elsewhere)
            .unwrap_or_else(PoisonError::into_inner);
        match start.phase {
            Phase::Unstarted => {}
            Phase::Started => return Ok(()),
            Phase::Ended => return Err(shut_down()),
            Phase::Launching(_) => {
                return Err(Error::new(
                    NETREEL_ERR_WRONG_THREAD,
                    "a thread factory cannot give work to its own loop",
                ));
            }
        }
        let this = Arc::downgrade(self);
        let selector = Selector::new(move |bell| {
            if let Some(this) = this.upgrade() {
                this.waker.install(Some(bell));
            }
        });
        let options = &self.group.options;
        if !options.is_for_embedded_channel()
            && let Some(beacon) = selector.open(options.embedded)?
        {
            self.beacon.get_or_init(|| beacon);
            // Between turns an embedded loop counts as asleep.
            self.waker.fall_asleep();
        }
        *start = Start { phase: Phase::Launching(me), selector: Some(selector) };
        drop(start);
        let launched = (self.group.launcher)(self);
        let mut start = lock(&self.start);
        // Once a thread has claimed the loop it runs, whatever its factory says.
        let failed = launched.is_err() && start.selector.take().is_some();
        if failed {
            self.waker.install(None);
            start.phase = Phase::Unstarted;
        } else if start.phase == Phase::Launching(me) {
            self.mark_started(&mut start);
        }
        self.launched.notify_all();
        drop(start);
        if failed && self.is_stopping() {
            self.stop();
        }
        if failed { launched } else { Ok(()) }
    }

    fn mark_started(&self, start: &mut Start) {
        start.phase = Phase::Started;
        self.started.store(true, Ordering::Release);
        self.launched.notify_all();
    }

    /// Makes the calling thread the loop's own. Only the first caller gets the selector.
    pub fn claim(&self) -> Option<Selector> {
        let mut start = lock(&self.start);
        let selector = start.selector.take()?;
        self.thread.get_or_init(|| thread::current().id());
        self.mark_started(&mut start);
        Some(selector)
    }

    pub fn is_own_thread(&self) -> bool {
        self.thread.get() == Some(&thread::current().id())
    }

    #[inline(always)]
    pub fn execute(self: &Arc<Self>, task: Task) -> Result {
        self.ensure_started()?;
        if self.tasks.push(task)? {
            self.waker.wake();
        }
        Ok(())
    }

    /// Fails only once the loop has ended, which a channel or a ticket prevents.
    pub fn submit(&self, command: Command) -> Result {
        let mut commands = lock(&self.commands);
        if commands.closed {
            drop(commands);
            return Err(shut_down());
        }
        commands.queued.push(command);
        self.has_commands.store(true, Ordering::Relaxed);
        drop(commands);
        self.waker.wake();
        Ok(())
    }

    pub fn call(self: &Arc<Self>, body: impl FnOnce(&Reactor) + Send + 'static) -> Result {
        self.ensure_started()?;
        self.submit(Command::Call(Box::new(body)))
    }

    /// For news that means nothing to a loop that has not started or has ended.
    pub fn call_if_running(&self, body: impl FnOnce(&Reactor) + Send + 'static) {
        if lock(&self.start).phase != Phase::Unstarted {
            drop(self.submit(Command::Call(Box::new(body))));
        }
    }

    #[inline]
    pub fn has_commands(&self) -> bool {
        self.has_commands.load(Ordering::Relaxed)
    }

    /// Swaps the queue with the empty `into`. After `last`, no more are accepted.
    pub fn take_commands(&self, into: &mut Elastic<Command>, last: bool) {
        let mut commands = lock(&self.commands);
        commands.closed |= last;
        mem::swap(&mut commands.queued, into);
        self.has_commands.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn note_surplus(&self, has_surplus: bool) {
        if has_surplus && !self.has_surplus() {
            self.has_surplus.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.has_surplus.load(Ordering::Relaxed)
    }

    /// As [`Elastic::trim`].
    pub fn trim(&self) -> bool {
        self.has_surplus.store(false, Ordering::Relaxed);
        let commands = lock(&self.commands).queued.trim();
        commands | self.timers.trim() | lock(&self.mail_buffers).trim()
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    pub(super) fn stop(&self) {
        let mut start = lock(&self.start);
        self.stopping.store(true, Ordering::Release);
        if start.phase == Phase::Unstarted {
            start.phase = Phase::Ended;
            drop(start);
            self.end();
        } else {
            drop(start);
            drop(self.submit(Command::Call(Box::new(|_| {}))));
        }
    }

    /// The last thing a loop does. Its handles are stale from here on.
    pub fn end(&self) {
        lock(&self.start).phase = Phase::Ended;
        self.ended.store(true, Ordering::Release);
        self.waker.install(None);
        LOOPS.remove(
            self.id,
            Floors { channels: self.mailboxes.next_generation(), timers: self.timers.release() },
        );
        self.group.loop_ended();
    }
}

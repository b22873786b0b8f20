//! Connecting: names resolve off the loop, and their addresses are tried in staggered parallel.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex};

use socket2::{SockAddr, Socket};

use super::address::{self, Address};
use super::lifecycle::Connected;
use super::loop_timers::Action;
use super::reactor::Source;
use super::state::flag;
use super::{ChannelOptions, LoopShared, Phase, Reactor, Settings, Wire};
use crate::error::{Doing, Error, Result};
use crate::handle::{ChannelId, Key, TimerId};
use crate::pipeline::NETREEL_PROPERTY_REMOTE_HOST;
use crate::selector::{Interest, Token};
use crate::status::{NETREEL_ERR_CANCELLED, NETREEL_ERR_TIMED_OUT};
use crate::sys::{self, MILLISECOND, Nanos, lock};

/// How long an attempt has to itself before the next address is tried too, as in RFC 8305.
const STAGGER: Nanos = 250 * MILLISECOND;
/// How often a Unix listener with a full backlog is tried again.
const RETRY_AFTER: Nanos = 10 * MILLISECOND;

pub enum Target {
    Address(Address),
    /// The caller's socket. The library works on a copy.
    Descriptor(RawFd),
}

type OnConnect = Box<dyn FnOnce(ChannelId, Option<&Error>) + Send>;

pub struct Connect {
    pub on: Arc<LoopShared>,
    pub settings: Arc<Settings>,
    pub user: usize,
    pub timeout: Nanos,
    pub on_connect: OnConnect,
}

impl Connect {
    /// `announce` gets the handle before any callback can.
    pub fn start(self, target: Target, announce: impl FnOnce(ChannelId)) -> Result<ChannelId> {
        match target {
            Target::Address(address) => self.on_loop(announce, move |connect, reactor, id| {
                Connector::begin(connect, reactor, id, address)
            }),
            Target::Descriptor(fd) => {
                let adopt = || {
                    let socket = sys::adopt(fd, false)?;
                    let is_unix = socket.local_addr()?.is_unix();
                    self.settings.options.apply(&socket, !is_unix)?;
                    Ok(Connected { socket, is_unix, foreign: true })
                };
                let connected = adopt().doing(format_args!("adopting descriptor {fd}"))?;
                self.on_loop(announce, |connect, reactor, id| {
                    conclude(reactor, id, Ok(connected), connect.on_connect)
                })
            }
        }
    }

    /// A channel with no socket.
    pub fn start_wired(self, wire: Arc<Wire>) -> Result<ChannelId> {
        self.on_loop(drop, |connect, reactor, id| {
            reactor.occupy(id).settle_after(|live| {
                live.set(flag::WIRED | flag::READ_TO_THE_END);
                live.extras(|extras| extras.wire = Some(wire));
                live.start(|| (connect.on_connect)(id, None));
            });
        })
    }

    fn on_loop(
        self,
        announce: impl FnOnce(ChannelId),
        body: impl FnOnce(Self, &Reactor, ChannelId) + Send + 'static,
    ) -> Result<ChannelId> {
        let on = self.on.clone();
        let id = on.reserve(self.settings.clone(), self.user)?;
        announce(id);
        // The reserved channel keeps the loop alive, so this cannot fail.
        on.call(move |reactor| body(self, reactor, id)).map(|()| id)
    }
}

fn conclude(reactor: &Reactor, id: ChannelId, outcome: Result<Connected>, on_connect: OnConnect) {
    reactor.occupy(id).settle_after(|live| {
        match outcome.and_then(|connected| live.attach(connected)) {
            Ok(()) => live.start(|| on_connect(id, None)),
            Err(cause) => {
                live.never_opened(&cause);
                on_connect(id, Some(&cause));
            }
        }
    });
}

type Resolution = Arc<Mutex<Option<Result<Vec<SockAddr>>>>>;

struct Connector {
    key: Key,
    id: ChannelId,
    options: ChannelOptions,
    description: String,
    deadline: Nanos,
    on_connect: Cell<Option<OnConnect>>,
    /// Until the answer has been taken out of it.
    resolution: RefCell<Option<Resolution>>,
    untried: RefCell<VecDeque<SockAddr>>,
    attempts: RefCell<Vec<(Socket, SockAddr)>>,
    next_attempt: Cell<Nanos>,
    last_failure: Cell<Option<Error>>,
    timer: Cell<Option<TimerId>>,
}

impl Connector {
    fn begin(connect: Connect, reactor: &Reactor, id: ChannelId, address: Address) {
        let connector = reactor.add_source(|key| Self {
            key,
            id,
            options: connect.settings.options,
            description: match &address {
                Address::Known(address) => address::format(address),
                Address::Named(host, port) => format!("{host}:{port}"),
            },
            deadline: reactor.shared.now().saturating_add(connect.timeout),
            on_connect: Some(connect.on_connect).into(),
            resolution: RefCell::default(),
            untried: RefCell::default(),
            attempts: RefCell::default(),
            next_attempt: 0.into(),
            last_failure: None.into(),
            timer: None.into(),
        });
        reactor.connecting.borrow_mut().insert(id, connector.key);
        if let Address::Named(host, _) = &address
            && let Ok(mailbox) = reactor.shared.mailbox(id)
            && let Ok(mut remote) = mailbox.lock()
        {
            remote.publish(NETREEL_PROPERTY_REMOTE_HOST, host.clone().into_bytes());
        }
        if let Address::Known(address) = address {
            connector.untried.borrow_mut().push_back(address);
        } else if let Err(cause) = connector.resolve(reactor, address) {
            return connector.end(reactor, cause);
        }
        connector.ready(reactor);
    }

    fn resolve(&self, reactor: &Reactor, address: Address) -> Result {
        let resolution = Resolution::default();
        let (answer, on, key) =
            (Arc::downgrade(&resolution), Arc::downgrade(&reactor.shared), self.key);
        self.resolution.replace(Some(resolution));
        reactor.shared.group.resolve(move || {
            // A connect that has already ended needs no look-up.
            if let Some(answer) = answer.upgrade() {
                let found = address.resolve();
                *lock(&answer) = Some(found);
                on.upgrade().inspect(|on| {
                    on.call_if_running(move |reactor| reactor.ready_sources.push(key))
                });
            }
        })
    }

    /// Moves everything along, and returns the socket once one has connected.
    fn advance(&self, reactor: &Reactor) -> Result<Option<Connected>> {
        let (shared, now) = (&reactor.shared, reactor.shared.now());
        let stopped =
            |status, why| Error::new(status, format!("connecting to {} {why}", self.description));
        if shared.mailbox(self.id)?.phase()? == Phase::Closing {
            return Err(stopped(NETREEL_ERR_CANCELLED, "was cancelled"));
        }
        if let Some(connected) = self.winner() {
            return Ok(Some(connected));
        }
        let deadline =
            shared.group.drain().map_or(self.deadline, |drain| drain.deadline.min(self.deadline));
        if now >= deadline {
            return Err(stopped(NETREEL_ERR_TIMED_OUT, "timed out"));
        }
        let answer =
            self.resolution.borrow().as_ref().and_then(|resolution| lock(resolution).take());
        if let Some(answer) = answer {
            self.resolution.take();
            self.untried.replace(answer?.into());
        }
        while self.attempts.borrow().is_empty() || now >= self.next_attempt.get() {
            let Some(address) = self.untried.borrow_mut().pop_front() else { break };
            match self.attempt(reactor, &address) {
                Ok(()) => self.next_attempt.set(now + STAGGER),
                Err(cause) if address.is_unix() && would_block(&cause) => {
                    self.untried.borrow_mut().push_front(address);
                    self.next_attempt.set(now + RETRY_AFTER);
                    break;
                }
                Err(cause) => self.last_failure.set(Some(cause)),
            }
        }
        if let Some(cause) =
            self.attempts.borrow().is_empty().then(|| self.last_failure.take()).flatten()
        {
            return Err(cause);
        }
        let next = if self.untried.borrow().is_empty() {
            deadline
        } else {
            deadline.min(self.next_attempt.get())
        };
        self.timer.take().inspect(|timer| shared.drop_timer(*timer));
        self.timer.set(Some(shared.add_timer(Action::Source(self.key), Some(next))?));
        Ok(None)
    }

    fn attempt(&self, reactor: &Reactor, address: &SockAddr) -> Result {
        let socket =
            sys::start_connect(address, |socket| self.options.apply(socket, !address.is_unix()));
        let socket = socket.map_err(|error| failure(address, &error))?;
        reactor.register(socket.as_raw_fd(), Token::Source(self.key), Interest::WRITABLE)?;
        self.attempts.borrow_mut().push((socket, address.clone()));
        Ok(())
    }

    fn winner(&self) -> Option<Connected> {
        let mut attempts = self.attempts.borrow_mut();
        for index in (0..attempts.len()).rev() {
            let (socket, address) = &attempts[index];
            if sys::has_connected(socket) {
                let (socket, address) = attempts.remove(index);
                return Some(Connected { socket, is_unix: address.is_unix(), foreign: false });
            }
            if let Ok(Some(error)) | Err(error) = socket.take_error() {
                self.last_failure.set(Some(failure(address, &error)));
                self.next_attempt.set(0);
                attempts.remove(index);
            }
        }
        None
    }

    fn conclude(&self, reactor: &Reactor, outcome: Result<Connected>) {
        let Some(on_connect) = self.on_connect.take() else { return };
        reactor.remove_source(self.key);
        reactor.connecting.borrow_mut().remove(&self.id);
        self.timer.take().inspect(|timer| reactor.shared.drop_timer(*timer));
        self.attempts.take();
        // It is registered afresh, as a channel.
        let outcome = outcome
            .inspect(|won| drop(reactor.selector.borrow().deregister(won.socket.as_raw_fd())));
        conclude(reactor, self.id, outcome, on_connect);
    }
}

fn would_block(cause: &Error) -> bool {
    io::Error::from_raw_os_error(cause.os_error()).kind() == io::ErrorKind::WouldBlock
}

fn failure(address: &SockAddr, error: &io::Error) -> Error {
    Error::io(format_args!("connecting to {}", address::format(address)), error)
}

impl Source for Connector {
    fn registrations(&self, _: &Reactor) -> Vec<(RawFd, Interest)> {
        self.attempts
            .borrow()
            .iter()
            .map(|(socket, _)| (socket.as_raw_fd(), Interest::WRITABLE))
            .collect()
    }

    fn ready(&self, reactor: &Reactor) {
        if let Some(outcome) = self.advance(reactor).transpose() {
            self.conclude(reactor, outcome);
        }
    }

    fn ring(&self, reactor: &Reactor) {
        self.ready(reactor);
    }

    fn end(&self, reactor: &Reactor, cause: Error) {
        self.conclude(reactor, Err(cause));
    }
}

//! A listening socket: it accepts in batches and hands each connection to a loop.

use std::cell::{Cell, RefCell};
use std::fs;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use socket2::{SockAddr, Socket};

use super::address::{self, Address};
use super::draining::Doorway;
use super::lifecycle::Connected;
use super::loop_timers::Action;
use super::reactor::Source;
use super::{
    ChannelOptions, Command, GroupCore, LoopShared, Reactor, Server, Settings, Target, Ticket,
};
use crate::error::{Doing, Error, Result};
use crate::handle::Key;
use crate::pipeline::Stages;
use crate::selector::{Interest, Token};
use crate::sys::{self, MILLISECOND, Nanos};

const ACCEPTS_PER_TURN: usize = 64;
/// What a closing listener still takes from its backlog, at most.
const LAST_ACCEPTS: usize = 65_536;
const RETRY_AFTER: Nanos = 50 * MILLISECOND;

/// A connection that has no channel yet.
pub struct Accepted<'a> {
    pub fd: RawFd,
    pub peer: &'a SockAddr,
    pub options: ChannelOptions,
    pub user: usize,
    pub unclaimed: Unclaimed,
}

/// What to call unless the connection reaches its handlers.
#[derive(Default)]
pub struct Unclaimed(pub Option<Box<dyn FnOnce() + Send>>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(on_dropped) = self.0.take() {
            on_dropped();
        }
    }
}

/// Returns false to refuse.
type Filter = Box<dyn Fn(&mut Accepted<'_>) -> bool + Send + Sync>;
type Chooser = Box<dyn Fn() -> Result<Arc<LoopShared>> + Send + Sync>;

pub struct Listen {
    pub stages: Stages,
    pub options: ChannelOptions,
    /// One listener for each. Several share the port through SO_REUSEPORT.
    pub acceptors: Vec<Arc<LoopShared>>,
    pub workers: Arc<GroupCore>,
    /// Without one, a connection stays on the loop that accepted it.
    pub chooser: Option<Chooser>,
    pub filter: Option<Filter>,
    pub backlog: i32,
    pub max_connections: u64,
    pub reuse_port: bool,
    pub ipv6_only: bool,
}

/// Removes a Unix socket's path, unless a successor has replaced it.
struct OwnedPath(PathBuf, u64);

impl Drop for OwnedPath {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.0).is_ok_and(|now| now.ino() == self.1) {
            let _ = fs::remove_file(&self.0);
        }
    }
}

/// Fields drop in order: the path goes while the socket still holds its inode.
struct Bound {
    _path: Option<OwnedPath>,
    socket: Socket,
    /// An adopted socket may have other users.
    is_ours: bool,
}

impl Listen {
    /// Binds on the calling thread, so that a failure has somebody to go to.
    /// `announce` gets the server before any callback can, and nothing fails after it.
    pub fn start(
        self,
        target: Target,
        announce: impl FnOnce(&Arc<Server>) -> Result,
    ) -> Result<Arc<Server>> {
        let sockets = self.bind(target)?;
        let local = sockets[0].socket.local_addr().doing("reading the listening address")?;
        let mut tickets = Vec::new();
        for acceptor in &self.acceptors {
            let doorway = Doorway::to(&self.workers);
            tickets.push((doorway, [acceptor.group.ticket(false)?, self.workers.ticket(false)?]));
            acceptor.ensure_started()?;
        }
        let server = Server::new(
            address::format(&local),
            &self.acceptors,
            self.workers.clone(),
            self.max_connections,
        );
        let server = Arc::new(server);
        announce(&server)?;
        let settings = Arc::new(Settings {
            options: self.options,
            stages: self.stages.clone(),
            server: Some(server.clone()),
            datagram: false,
        });
        let plan = Arc::new(self);
        for ((bound, tickets), acceptor) in sockets.into_iter().zip(tickets).zip(&plan.acceptors) {
            let (plan, server, settings) = (plan.clone(), server.clone(), settings.clone());
            acceptor.call(move |reactor| {
                let open = Some(Open { bound, plan, settings, _tickets: tickets }).into();
                let listener = reactor.add_source(|key| Listener {
                    key,
                    server,
                    open,
                    resting: false.into(),
                    failing: false.into(),
                    registered: false.into(),
                });
                listener.begin(reactor);
            })?;
        }
        Ok(server)
    }

    fn bind(&self, target: Target) -> Result<Vec<Bound>> {
        let count = self.acceptors.len();
        match target {
            Target::Address(address) => self.bind_address(&address, count),
            Target::Descriptor(fd) => {
                let adopt = || {
                    let socket = sys::adopt(fd, true)?;
                    self.options.apply(&socket, !socket.local_addr()?.is_unix())?;
                    Ok(Bound { socket, _path: None, is_ours: false })
                };
                (0..count)
                    .map(|_| adopt().doing(format_args!("adopting descriptor {fd}")))
                    .collect()
            }
        }
    }

    fn bind_address(&self, address: &Address, count: usize) -> Result<Vec<Bound>> {
        let mut address = address.resolve_one()?;
        let shares_port = self.reuse_port || count > 1;
        if shares_port && address.is_unix() {
            return Err(Error::invalid(
                "a Unix socket's path cannot be shared by several listeners",
            ));
        }
        let doing = format!("listening on {}", address::format(&address));
        let mut bind = || {
            let socket = sys::start_listening(&address, self.backlog, |socket| {
                if shares_port {
                    socket.set_reuse_port(true)?;
                }
                if address.is_ipv6() {
                    socket.set_only_v6(self.ipv6_only)?;
                }
                self.options.apply(socket, !address.is_unix())
            })?;
            let owned = |path: &std::path::Path| {
                Ok(OwnedPath(std::path::absolute(path)?, fs::symlink_metadata(path)?.ino()))
            };
            let path: io::Result<_> = address.as_pathname().map(owned).transpose();
            address = socket.local_addr()?;
            Ok(Bound { socket, _path: path?, is_ours: true })
        };
        (0..count).map(|_| bind().doing(&doing)).collect()
    }
}

struct Open {
    bound: Bound,
    plan: Arc<Listen>,
    settings: Arc<Settings>,
    _tickets: (Doorway, [Ticket; 2]),
}

struct Listener {
    key: Key,
    server: Arc<Server>,
    open: RefCell<Option<Open>>,
    /// Waiting out an accept error.
    resting: Cell<bool>,
    failing: Cell<bool>,
    registered: Cell<bool>,
}

impl Listener {
    fn begin(&self, reactor: &Reactor) {
        self.server.listener_started(reactor.shared.clone(), self.key);
        reactor.ready_sources.push(self.key);
    }

    fn register(&self, reactor: &Reactor, open: &Open) {
        match reactor.register(
            open.bound.socket.as_raw_fd(),
            Token::Source(self.key),
            Interest::READABLE,
        ) {
            Ok(()) => self.registered.set(true),
            Err(cause) => self.rest(reactor, &cause),
        }
    }

    /// Returns whether more may be waiting.
    fn accept(&self, reactor: &Reactor, open: &Open, most: usize) -> bool {
        for attempt in 0..most {
            if (attempt > 0 && sys::is_backlog_empty(&open.bound.socket))
                || !self.server.take_place()
            {
                return false;
            }
            let accepted = sys::accept(&open.bound.socket)
                .map(|(socket, peer)| open.hand_over(reactor, socket, &peer));
            self.server.free_place();
            let handed = match accepted {
                Ok(handed) => handed,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) if sys::is_connection_fault(&error) => continue,
                Err(error) => Err(Error::io("accepting a connection", &error)),
            };
            match handed {
                Ok(()) => self.failing.set(false),
                Err(cause) => {
                    self.rest(reactor, &cause);
                    return false;
                }
            }
        }
        true
    }

    /// The clients wait in the backlog, and no new edge will come for them.
    fn rest(&self, reactor: &Reactor, cause: &Error) {
        if !self.failing.replace(true) {
            tracing::warn!("the listener on {} will keep trying: {cause}", self.server.address);
        }
        let deadline = reactor.shared.now() + RETRY_AFTER;
        self.resting
            .set(reactor.shared.add_timer(Action::Source(self.key), Some(deadline)).is_ok());
    }

    fn close(&self, reactor: &Reactor) {
        let Some(open) = self.open.take() else { return };
        reactor.remove_source(self.key);
        let _ = reactor.selector.borrow().deregister(open.bound.socket.as_raw_fd());
        if open.bound.is_ours && sys::has_forked() {
            // Or the port would go on accepting into a child's copy.
            let _ = open.bound.socket.shutdown(Shutdown::Read);
        }
        let Open { bound, plan, settings, _tickets } = open;
        drop((bound, plan, settings));
        self.server.listener_closed();
    }
}

impl Open {
    fn hand_over(&self, reactor: &Reactor, socket: Socket, peer: &SockAddr) -> Result {
        let (mut settings, plan) = (self.settings.clone(), &self.plan);
        let mut accepted = Accepted {
            fd: socket.as_raw_fd(),
            peer,
            options: settings.options,
            user: 0,
            unclaimed: Unclaimed::default(),
        };
        if plan.filter.as_ref().is_some_and(|filter| !filter(&mut accepted)) {
            let _ = socket.set_linger(Some(std::time::Duration::ZERO));
            return Ok(());
        }
        if accepted.options != settings.options || peer.is_unix() || !self.bound.is_ours {
            // TCP sockets inherit options, but an adopted listener may hold some from before ours.
            accepted.options.apply(&socket, !peer.is_unix()).doing("setting socket options")?;
        }
        if accepted.options != settings.options {
            settings = Arc::new(Settings { options: accepted.options, ..(*settings).clone() });
        }
        let worker =
            plan.chooser.as_ref().map_or_else(|| Ok(reactor.shared.clone()), |choose| choose())?;
        let id = worker.reserve(settings, accepted.user)?;
        // A socket inherits SO_LINGER from its listener.
        let foreign = plan.filter.is_some() || !self.bound.is_ours;
        let connected = Connected { socket, is_unix: peer.is_unix(), foreign };
        let open = Command::Open(id, connected, accepted.unclaimed);
        if worker.id == reactor.shared.id {
            reactor.obey(open);
            return Ok(());
        }
        worker.submit(open)
    }
}

impl Source for Listener {
    fn registrations(&self, _: &Reactor) -> Vec<(RawFd, Interest)> {
        self.open
            .borrow()
            .iter()
            .filter(|_| self.registered.get())
            .map(|open| (open.bound.socket.as_raw_fd(), Interest::READABLE))
            .collect()
    }

    fn ready(&self, reactor: &Reactor) {
        let closing = self.server.is_closing() || reactor.shared.group.drain().is_some();
        // Only this loop's top level closes a listener, so no callback can end this borrow.
        if let Some(open) = &*self.open.borrow() {
            if !closing && !self.resting.get() && !self.registered.get() {
                self.register(reactor, open);
            }
            if closing {
                // Connections that the kernel has completed would be reset with the listener.
                self.accept(reactor, open, LAST_ACCEPTS);
            } else if !self.resting.get() && self.accept(reactor, open, ACCEPTS_PER_TURN) {
                reactor.ready_sources.push(self.key);
            }
        }
        if closing {
            self.close(reactor);
        }
    }

    fn ring(&self, reactor: &Reactor) {
        self.resting.set(false);
        reactor.ready_sources.push(self.key);
    }

    /// Its tickets keep the loop alive, so this is a rebuild that could not move it.
    fn end(&self, reactor: &Reactor, cause: Error) {
        self.registered.set(false);
        self.rest(reactor, &cause);
    }
}

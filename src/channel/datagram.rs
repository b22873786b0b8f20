//! UDP channels: one read and one write per datagram, through the same pipeline as a stream.
//!
//! A plain write answers the datagram that is being handled. So the pipeline finishes with one
//! sender's datagrams, batch hosts included, before it is given the next sender's.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use socket2::SockAddr;

use super::address::{self, Address};
use super::lifecycle::Connected;

use super::inbox::Weight;
use super::return_paths::ReturnPaths;
use super::state::{Live, flag};
use super::{ChannelOptions, Effect, LoopShared, Payload, Settings, calls};
use crate::error::{Doing, Error, Result};
use crate::handle::{ChannelId, ContextId, OUTSIDE};
use crate::pipeline::{Roles, Stages, Window};
use crate::status::{
    NETREEL_ERR_ADDRESS, NETREEL_ERR_FRAME_CORRUPT, NETREEL_ERR_FRAME_TOO_LONG,
    NETREEL_ERR_FRAME_TRUNCATED, NETREEL_ERR_QUEUE_FULL, NETREEL_ERR_UNSUPPORTED,
};
use crate::sys::{self, Arrivals, DATAGRAM_BATCH, Nanos, Origin};

const BATCHES_PER_TURN: usize = 4;
/// How much of the pipeline's waiting work is done between two datagrams, before a turn is given up.
const STEPS_BETWEEN: usize = 16;
/// What fits in IPv6. The kernel refuses more than 65,507 for IPv4.
const LARGEST: usize = 65_527;

#[derive(Default)]
pub(super) struct Datagrams {
    connected: bool,
    /// Of the datagram that is being handled.
    origin: Origin,
    return_paths: ReturnPaths,
    /// Where the write now passing through the encoders was told to go.
    destination: Option<SocketAddr>,
    /// Received in a batch, and not yet taken by the pipeline.
    waiting: VecDeque<(Origin, Vec<u8>)>,
    /// Why the first datagram in the queue failed once. Only a second try tells whose error it was.
    first_failure: Option<io::Error>,
}

pub struct OpenDatagram {
    pub on: Arc<LoopShared>,
    pub stages: Stages,
    pub options: ChannelOptions,
    pub user: usize,
    pub local: Option<Address>,
    pub remote: Option<Address>,
    pub reuse_port: bool,
    pub broadcast: bool,
    pub ipv6_only: bool,
}

impl ChannelOptions {
    /// Nothing that a peer does may close a datagram channel.
    pub fn datagram_defaults() -> Self {
        Self { max_queued: 4 << 20, write_timeout: Nanos::MAX, ..Self::defaults(false) }
    }
}

fn ip(address: &Address) -> Result<SockAddr> {
    match address.resolve_one()? {
        found if found.is_unix() => {
            Err(Error::new(NETREEL_ERR_ADDRESS, "UDP needs host:port, not a Unix path"))
        }
        found => Ok(found),
    }
}

#[cold]
pub(super) fn queue_full(limit: usize) -> Error {
    Error::new(
        NETREEL_ERR_QUEUE_FULL,
        format!("the datagram found the channel's max_queued_bytes of {limit} already queued"),
    )
}

/// What any stranger can cause is kept out of the warnings. A write that was lost is not.
pub(super) fn log_unconsumed(error: &Error) {
    let refused =
        io::Error::from_raw_os_error(error.os_error()).kind() == io::ErrorKind::ConnectionRefused;
    if refused || matches!(error.status(), NETREEL_ERR_FRAME_CORRUPT | NETREEL_ERR_FRAME_TRUNCATED)
    {
        tracing::info!("no handler took a UDP channel's error: {error}");
    } else {
        tracing::warn!("no handler took a UDP channel's error: {error}");
    }
}

impl OpenDatagram {
    /// Binds on the calling thread, so that a failure has somebody to go to.
    /// `announce` gets the handle before any callback can.
    pub fn start(self, announce: impl FnOnce(ChannelId)) -> Result {
        if let Some(stage) =
            self.stages.iter().find(|stage| stage.handler.roles().any(Roles::NEEDS_STREAM))
        {
            return Err(Error::new(
                NETREEL_ERR_UNSUPPORTED,
                format!("handler {:?} needs a stream channel, not UDP", stage.name),
            ));
        }
        let (local, remote) =
            (self.local.as_ref().map(ip).transpose()?, self.remote.as_ref().map(ip).transpose()?);
        let Some(first) = local.as_ref().or(remote.as_ref()) else {
            return Err(Error::invalid(
                "a UDP channel needs a local address, a remote one, or both",
            ));
        };
        let open = || {
            let socket = sys::datagram_socket(first)?;
            socket.set_reuse_port(self.reuse_port)?;
            socket.set_broadcast(self.broadcast)?;
            if first.is_ipv6() {
                socket.set_only_v6(self.ipv6_only)?;
            }
            self.options.apply(&socket, false)?;
            let is_wildcard =
                first.as_socket().is_some_and(|it| it.ip().to_canonical().is_unspecified());
            // Connecting settles the source by itself.
            if is_wildcard && remote.is_none() {
                sys::ask_for_local_ips(&socket, first.is_ipv6())?;
            }
            local.iter().try_for_each(|local| socket.bind(local))?;
            remote.iter().try_for_each(|remote| socket.connect(remote))?;
            Ok(socket)
        };
        let socket =
            open().doing(format_args!("opening a UDP socket for {}", address::format(first)))?;
        let settings =
            Settings { options: self.options, stages: self.stages, server: None, datagram: true };
        let (id, connected) = (self.on.reserve(Arc::new(settings), self.user)?, remote.is_some());
        // The caller may ask for the port, or set options, before the loop has the socket.
        self.on.mailbox(id)?.lock()?.fd = Some(socket.as_raw_fd());
        announce(id);
        self.on.call(move |reactor| {
            reactor.occupy(id).settle_after(|live| {
                live.set(flag::DATAGRAM);
                live.datagrams(|datagrams| datagrams.connected = connected);
                // The caller has the channel already, so only its handlers can be told of a failure.
                let attached = live.attach(Connected { socket, is_unix: false, foreign: false });
                live.start(|| attached.unwrap_or_else(|cause| live.abort_for(cause)));
            });
        })
    }
}

pub fn write_to(context: ContextId, to: SocketAddr, bytes: &[u8]) -> Result {
    let from = context.handler();
    calls::locate_output(context.channel(), |located| match located {
        calls::Located::Here(live) => {
            live.drain_inbox();
            live.addressed(to, || live.write_from(from, bytes))
        }
        calls::Located::There(mailbox) => {
            let bytes = bytes.to_vec();
            mailbox.post(Effect::Writes(Weight::of_copy(&bytes)), move |live| {
                live.report_queued(live.addressed(to, || live.write_from(from, &bytes)));
            })
        }
    })
}

impl Live<'_> {
    fn datagrams<R>(&self, body: impl FnOnce(&mut Datagrams) -> R) -> R {
        self.extras(|extras| body(extras.datagrams.get_or_insert_default()))
    }

    fn addressed(&self, to: SocketAddr, write: impl FnOnce() -> Result) -> Result {
        if !self.is(flag::DATAGRAM) {
            return Err(Error::new(
                NETREEL_ERR_UNSUPPORTED,
                "only a UDP channel can write to an address",
            ));
        }
        let outer = self.datagrams(|datagrams| datagrams.destination.replace(to));
        let written = write();
        self.datagrams(|datagrams| datagrams.destination = outer);
        written
    }

    /// Another thread's plain write is an answer only if a pooled handler has the datagram.
    pub(super) fn without_sender(&self, body: impl FnOnce()) {
        if !self.is(flag::DATAGRAM) || self.pipeline().has_run_out() {
            return body();
        }
        let origin = self.datagrams(|datagrams| std::mem::take(&mut datagrams.origin));
        body();
        self.datagrams(|datagrams| datagrams.origin = origin);
    }

    pub(super) fn queue_datagram(&self, bytes: &[u8]) -> Result {
        self.check_open()?;
        if bytes.len() > LARGEST {
            return Err(Error::new(
                NETREEL_ERR_FRAME_TOO_LONG,
                format!("{} bytes do not fit in a datagram", bytes.len()),
            ));
        }
        let (to, from) = self.datagrams(|datagrams| match (datagrams.destination, datagrams.origin) {
            (Some(to), _) => Ok((Some(to), datagrams.return_paths.to(to))),
            _ if datagrams.connected => Ok((None, None)),
            (_, Origin { sender: to @ Some(_), local }) => Ok((to, local)),
            _ => Err(Error::invalid(
                "no datagram is being handled, so a write on an unconnected UDP channel needs an address",
            )),
        })?;
        let (high_water, limit) = self.option(|options| (options.high_water, options.max_queued));
        // Only earlier datagrams are sent here: this one's completion is not yet there to fail.
        if self.queued() > high_water {
            self.send(&[])?;
            if self.queued() > high_water {
                self.become_unwritable();
            }
        }
        if self.queued() >= limit {
            return Err(queue_full(limit));
        }
        let mut copy = Window::default();
        copy.append(bytes, &self.reactor.workshop.buffers);
        self.outbound(|outbound| outbound.push(Payload::Datagram(copy, to, from.map(Box::new))));
        self.set(flag::DIRTY);
        self.attend();
        Ok(())
    }

    /// Sends a batch, and returns whether the socket may take more.
    pub(super) fn send_datagrams(&self) -> bool {
        let buffers = &self.reactor.workshop.buffers;
        let sent = self.outbound(|outbound| -> io::Result<usize> {
            let mut names = [const { None }; DATAGRAM_BATCH];
            names
                .iter_mut()
                .zip(outbound.datagrams())
                .for_each(|(name, (_, to, _))| *name = to.map(SockAddr::from));
            let batch = outbound
                .datagrams()
                .zip(&names)
                .map(|((bytes, _, from), name)| (bytes, name.as_ref(), from));
            let count = self.channel.socket.send_datagrams(batch)?;
            Ok(outbound.advance_datagrams(count, buffers))
        });
        let first_failure = self.datagrams(|datagrams| datagrams.first_failure.take());
        let retried = first_failure.is_some();
        let again = sent.as_ref().err().and_then(io::Error::raw_os_error);
        if let Some(earlier) = first_failure.filter(|first| first.raw_os_error() != again) {
            self.report_undelivered(&earlier);
        }
        match sent {
            Ok(bytes) => self.note_sent(bytes),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            // The kernel reports an earlier datagram's ICMP error here, in place of sending this one.
            Err(error) if !retried => {
                self.datagrams(|datagrams| datagrams.first_failure = Some(error));
            }
            Err(error) => {
                let cause = Error::io("sending a datagram", &error);
                // The host may no longer have the address that it was to go from.
                if let Some(to) = self.outbound(|outbound| outbound.datagrams().next()?.1) {
                    self.datagrams(|datagrams| datagrams.return_paths.forget(to));
                }
                self.outbound(|outbound| outbound.fail_datagram(&cause, buffers));
                self.report(cause);
            }
        }
        true
    }

    fn report_undelivered(&self, error: &io::Error) {
        self.report(Error::io("a UDP error, usually about an earlier datagram", error));
    }

    fn report(&self, error: Error) {
        let _ = self.pipeline().raise(OUTSIDE, error);
    }

    pub(super) fn read_datagrams(&self) {
        let mut arrivals = self.reactor.arrivals.take().unwrap_or_else(Arrivals::new);
        let (mut delivered, mut drained) = (false, false);
        while let Some((origin, bytes)) = self.datagrams(|datagrams| datagrams.waiting.pop_front())
        {
            if !self.offer(origin, &bytes) {
                self.datagrams(|datagrams| datagrams.waiting.push_front((origin, bytes)));
                break;
            }
            delivered = true;
        }
        let is_behind = || self.datagrams(|datagrams| !datagrams.waiting.is_empty());
        for _ in 0..BATCHES_PER_TURN {
            if drained || is_behind() || !self.channel.chain.wants_input() {
                break;
            }
            match arrivals.receive(&self.channel.socket) {
                Ok(count) => {
                    drained = count < DATAGRAM_BATCH;
                    let datagram = |index| arrivals.get(index);
                    let taken = (0..count)
                        .map(datagram)
                        .take_while(|(origin, bytes)| self.offer(*origin, bytes))
                        .count();
                    let rest = (taken..count)
                        .map(datagram)
                        .map(|(origin, bytes)| (origin, bytes.to_vec()));
                    self.datagrams(|datagrams| datagrams.waiting.extend(rest));
                    delivered |= taken > 0;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => drained = true,
                Err(error) => self.report_undelivered(&error),
            }
        }
        self.reactor.arrivals.set(Some(arrivals));
        if delivered {
            self.pipeline().complete_read();
        }
        // Staying readable brings the channel back here once the pipeline has caught up.
        if self.make_way(Origin::default()) && drained && !is_behind() {
            self.clear(flag::READABLE);
        }
        self.attend();
    }

    /// Returns whether the pipeline took the datagram.
    fn offer(&self, origin: Origin, bytes: &[u8]) -> bool {
        let ready = self.make_way(origin);
        if ready {
            self.reactor.shared.metrics.bytes_read.add(bytes.len() as u64);
            self.pipeline().read(bytes);
        }
        ready
    }

    /// Finishes with the last datagram as far as the next sender's needs, and returns whether it could.
    fn make_way(&self, next: Origin) -> bool {
        let pipeline = self.pipeline();
        let same_sender = self.datagrams(|datagrams| datagrams.origin) == next;
        for _ in 0..STEPS_BETWEEN {
            let (partial, busy) = (pipeline.has_partial_frame(), pipeline.has_work());
            if self.channel.chain.wants_input() && !partial && (same_sender || !busy) {
                if !same_sender {
                    self.datagrams(|datagrams| {
                        datagrams.origin = next;
                        if let Some((sender, local)) = next.sender.zip(next.local) {
                            datagrams.return_paths.remember(sender, local);
                        }
                    });
                    self.remote().facts.get_or_insert_default().sender = next.sender;
                }
                return true;
            }
            if pipeline.upkeep() {
                continue;
            }
            if pipeline.has_run_to_offer() {
                self.list_for_batch();
                self.reactor.run_batches();
            } else if partial && !busy && !self.channel.chain.is_stopped() {
                pipeline.cut_off_partial_frames();
            } else if !self.channel.chain.wants_input() || busy {
                break;
            }
        }
        false
    }
}

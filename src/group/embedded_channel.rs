//! A channel with no socket and a virtual clock. It is an ordinary channel on a private embedded
//! loop, so handlers behave in tests exactly as they do in service.

use std::sync::Arc;

use super::{Chooser, Group, default_loop_options};
use crate::channel::{
    ChannelOptions, Connect, DEFAULT_SHUTDOWN_TIMEOUT, Effect, LoopOptions, LoopShared, Reactor,
    Settings, Wire, calls,
};
use crate::error::{Error, Result};
use crate::event_loop;
use crate::handle::{ChannelId, Kind, OUTSIDE, Object};
use crate::pipeline::{Operation, Stages};
use crate::status::NETREEL_ERR_WRONG_THREAD;
use crate::sys::Nanos;

pub struct EmbeddedChannel {
    group: Group,
    pub channel: ChannelId,
    pub wire: Arc<Wire>,
}

impl Object for EmbeddedChannel {
    const KIND: Kind = Kind::Embedded;
}

impl EmbeddedChannel {
    pub fn new(stages: Stages, options: ChannelOptions, user: usize) -> Result<Self> {
        let loop_options = LoopOptions {
            embedded: true,
            virtual_clock: true,
            io_ratio: 100,
            ..default_loop_options()
        };
        let group = Group::new("embedded", 1, loop_options, Chooser::RoundRobin(0.into()), None)?;
        let (on, wire) = (group.loops[0].clone(), Arc::new(Wire::default()));
        let settings = Arc::new(Settings { options, stages, server: None, datagram: false });
        let connect =
            Connect { on, settings, user, timeout: Nanos::MAX, on_connect: Box::new(|_, _| ()) };
        let embedded = Self { channel: connect.start_wired(wire.clone())?, group, wire };
        embedded.run().map(|()| embedded)
    }

    fn shared(&self) -> &Arc<LoopShared> {
        &self.group.loops[0]
    }

    /// Fails before a call has changed anything.
    pub fn check_caller(&self) -> Result {
        let in_turn =
            Reactor::current(|reactor| reactor.is_some_and(|r| r.shared.id == self.shared().id));
        if self.shared().is_own_thread() && !in_turn {
            return Ok(());
        }
        let message =
            "an embedded channel is driven by the thread that made it, from outside its handlers";
        Err(Error::new(NETREEL_ERR_WRONG_THREAD, message))
    }

    /// Lets the channel see what changed on the wire, and runs everything that follows.
    pub fn run(&self) -> Result {
        // Once the channel has closed, only its loop's tasks are left to run.
        let _ = calls::perform(self.channel, Effect::None, |live| {
            live.poll_wire();
            Ok(())
        });
        event_loop::run_until_idle(self.shared())
    }

    /// Stops at each timer's deadline on the way.
    pub fn advance(&self, span: Nanos) -> Result {
        let shared = self.shared();
        let end = shared.now().saturating_add(span).min(Nanos::MAX - 1);
        loop {
            self.run()?;
            if shared.now() == end {
                return Ok(());
            }
            shared.set_virtual_time(shared.next_timer().clamp(shared.now(), end));
        }
    }

    pub fn end(&self) -> Result {
        let _ = calls::operate(self.channel.context(OUTSIDE), Operation::Close);
        let closed = self.run();
        let _ = calls::abort(self.channel, None);
        self.group.shut_down(Nanos::MAX, 0);
        closed.and(self.group.wait(DEFAULT_SHUTDOWN_TIMEOUT))
    }
}

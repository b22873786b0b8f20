//! A handler's view of its place on one channel.

use std::any::Any;

use super::layout::Life;
use super::{Buffers, Deferred, Event, Operation, Pipeline, Roles, Stop, Transport, Window};
use crate::error::{Error, Result};
use crate::handle::{ContextId, HandlerId};
use crate::sys::Nanos;

/// Lent for one call, during which the handler cannot be unlinked.
pub struct Context<'a> {
    pub(super) pipeline: &'a Pipeline<'a>,
    pub(super) id: ContextId,
    pub(super) word: usize,
}

#[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "some of it serves TLS alone"))]
impl Context<'_> {
    #[inline]
    pub fn id(&self) -> ContextId {
        self.id
    }

    /// Also returns whether `call` passed a frame on from here.
    #[inline(always)]
    pub fn watch_for_frames<R>(&self, call: impl FnOnce() -> R) -> (R, bool) {
        let silent = &self.pipeline.workshop.silent_decoder;
        let outer = silent.replace(Some(self.id));
        (call(), silent.replace(outer).is_none())
    }

    fn handler(&self) -> HandlerId {
        self.id.handler()
    }

    pub fn transport(&self) -> &dyn Transport {
        self.pipeline.transport
    }

    pub fn buffers(&self) -> &Buffers {
        self.pipeline.buffers()
    }

    /// Per-channel state for a [`Roles::FOREIGN`] handler, or zero.
    #[inline]
    pub fn word(&self) -> usize {
        self.word
    }

    pub fn set_word(&self, word: usize) {
        self.pipeline.set_word(self.handler(), word);
    }

    pub fn set_state(&self, state: impl Any) {
        *self.pipeline.local(self.handler()).state.borrow_mut() = Some(Box::new(state));
    }

    /// `body` must not pass anything on, since that may come back to this handler.
    #[inline]
    pub fn state<T: Any, R>(&self, body: impl FnOnce(&mut T) -> R) -> Option<R> {
        let local = self.pipeline.chain.find_kept(self.handler())?;
        let mut state = local.state.borrow_mut();
        state.as_mut()?.downcast_mut().map(body)
    }

    /// Replaces the handler's one alarm. It ends with the handler.
    pub fn set_alarm(&self, delay: Nanos) {
        match self.transport().schedule(self.handler(), delay) {
            Ok(timer) => {
                if let Some(earlier) =
                    self.pipeline.local(self.handler()).alarm.replace(Some(timer))
                {
                    self.transport().drop_alarm(earlier);
                }
            }
            Err(error) => self.transport().abort(error),
        }
    }

    pub fn cancel_alarm(&self) {
        if let Some(alarm) = self.pipeline.local(self.handler()).alarm.take() {
            self.transport().drop_alarm(alarm);
        }
    }

    /// In `added`: whether the handler is being put into a live channel, not made with it.
    pub fn is_being_inserted(&self) -> bool {
        let layout = self.pipeline.layout();
        layout.nodes.iter().any(|node| node.id == self.handler() && node.life.get() == Life::Fresh)
    }

    /// Takes the handler out of the pipeline, if it is still in it.
    pub fn remove(&self) {
        let _ = self.pipeline.remove(self.handler());
    }

    /// Whether no more input will ever be delivered.
    pub fn is_discarding(&self) -> bool {
        self.pipeline.chain.is_stopped_by(Stop::Discard)
    }

    /// Whether the library, rather than the user, is keeping input from being read.
    pub fn is_held_back(&self) -> bool {
        self.pipeline.chain.is_stopped_except_by(Stop::User)
    }

    #[inline(never)]
    pub fn fire_read(&self, bytes: &[u8]) {
        // It fails only for a handler that has been unlinked.
        let _ = self.pipeline.fire_read(self.handler(), bytes);
    }

    pub fn fire(&self, event: Event) {
        let _ = self.pipeline.fire(self.handler(), event);
    }

    /// Fires once no callback is running.
    pub fn fire_later(&self, event: Event) {
        let _ = self.pipeline.defer(Deferred::Event(self.handler(), event));
    }

    /// See [`Pipeline::raise`].
    pub fn raise(&self, error: Error) {
        let _ = self.pipeline.raise(self.handler(), error);
    }

    pub fn write(&self, bytes: &[u8]) -> Result {
        self.pipeline.write(self.handler(), bytes)
    }

    /// Writes the two as one message, and joins them only if somebody could tell.
    pub fn write_joined(&self, header: &[u8], body: &[u8]) -> Result {
        let transport = self.transport();
        if !self.pipeline.has_before(self.handler(), Roles::WRITES)? && transport.is_stream() {
            transport.write(header)?;
            return transport.write_more(body);
        }
        let mut message = Window::default();
        message.reserve(header.len() + body.len(), self.buffers());
        message.append(header, self.buffers());
        message.append(body, self.buffers());
        let written = self.write(message.bytes());
        message.release(self.buffers());
        written
    }

    pub fn operate(&self, operation: Operation) {
        let _ = self.pipeline.operate(self.handler(), operation);
    }
}

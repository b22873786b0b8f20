//! The part of a channel that other threads reach: one lock, and behind it one inbox.

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, mem};

use crossbeam_queue::ArrayQueue;
use crossbeam_utils::CachePadded;

use super::inbox::Inbox;
use super::{Live, LoopShared, NETREEL_PROPERTY_REMOTE_ADDRESS, Server, Settings, address};
use crate::error::{Doing, Error, Result};
use crate::handle::{ChannelId, Kind, SharedPages};
use crate::pipeline::Property;
use crate::status::{NETREEL_ERR_CLOSED, NETREEL_ERR_LIMIT};
use crate::sys::lock;

const SPARE_INBOXES: usize = 128;

#[derive(Default)]
pub(super) struct Facts {
    pub cause: Option<Error>,
    /// Of the datagram that is being handled.
    pub sender: Option<SocketAddr>,
    pub properties: Vec<(Property, Vec<u8>)>,
    /// The channels that pause while this one is unwritable.
    pub sources: Vec<ChannelId>,
}

/// A channel's life, as other threads see it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Connecting,
    Connected,
    /// While connecting, this cancels.
    Closing,
}

#[derive(Default)]
pub(super) struct Remote {
    pub fd: Option<RawFd>,
    /// Output that the loop holds in memory, in KiB, as of the last time that it said.
    pub backlog_kib: u32,
    pub phase: Phase,
    /// Takes no more writes.
    pub sealed: bool,
    pub unwritable: bool,
    pub settings: Option<Arc<Settings>>,
    pub facts: Option<Box<Facts>>,
    pub inbox: Option<Box<Inbox>>,
}

#[derive(Default)]
pub(super) struct Slot {
    remote: Mutex<Remote>,
    pub user: AtomicUsize,
    /// One more than the generation of the channel in it, or zero. Changes under the lock.
    tenant: AtomicU32,
    pub has_mail: AtomicBool,
    pub interrupted: AtomicBool,
}

struct Vacancies {
    /// Each with its next generation.
    free: Vec<(u32, u32)>,
    next_slot: u32,
    first_generation: u32,
    next_generation: u32,
}

pub(super) struct Mailboxes {
    slots: SharedPages<Slot>,
    vacancies: Mutex<Vacancies>,
    count: AtomicU64,
    /// How many inboxes hold something. While none does, a write on the loop skips its slot.
    pub with_mail: CachePadded<AtomicUsize>,
    pub spare: ArrayQueue<Box<Inbox>>,
}

impl Mailboxes {
    pub fn new(first_generation: u32) -> Self {
        let vacancies = Vacancies {
            free: Vec::new(),
            next_slot: 0,
            first_generation,
            next_generation: first_generation,
        };
        Self {
            slots: SharedPages::new(),
            vacancies: Mutex::new(vacancies),
            count: 0.into(),
            with_mail: CachePadded::default(),
            spare: ArrayQueue::new(SPARE_INBOXES),
        }
    }

    #[inline(always)]
    pub fn are_all_empty(&self) -> bool {
        self.with_mail.load(Ordering::Acquire) == 0
    }

    pub fn next_generation(&self) -> u32 {
        lock(&self.vacancies).next_generation
    }

    fn vacancy(&self) -> Result<(u32, u32)> {
        let mut vacancies = lock(&self.vacancies);
        let (slot, generation) = match vacancies.free.pop() {
            Some(vacancy) => vacancy,
            None if vacancies.next_slot == ChannelId::MAX_SLOTS => {
                return Err(Error::new(
                    NETREEL_ERR_LIMIT,
                    "a loop holds at most 1,048,576 channels",
                ));
            }
            None => {
                vacancies.next_slot += 1;
                (vacancies.next_slot - 1, vacancies.first_generation)
            }
        };
        vacancies.next_generation = vacancies.next_generation.max(generation + 1);
        Ok((slot, generation))
    }
}

impl LoopShared {
    pub fn channel_count(&self) -> u64 {
        self.mailboxes.count.load(Ordering::Relaxed)
    }

    /// Makes a channel's handle. Calls on it wait in its inbox until the loop opens it.
    pub(super) fn reserve(
        self: &Arc<Self>,
        settings: Arc<Settings>,
        user: usize,
    ) -> Result<ChannelId> {
        self.group.admit(settings.server.is_some())?;
        let vacancy = self.ensure_started().and_then(|()| self.mailboxes.vacancy());
        let (index, generation) = vacancy.inspect_err(|_| self.group.release())?;
        if let Some(server) = &settings.server {
            server.channel_added();
            self.group.client_came();
        }
        let slot = self.mailboxes.slots.get_or_grow(index);
        let mut remote = lock(&slot.remote);
        *remote = Remote { settings: Some(settings), ..Remote::default() };
        slot.user.store(user, Ordering::Release);
        slot.tenant.store(generation + 1, Ordering::Release);
        self.mailboxes.count.fetch_add(1, Ordering::Relaxed);
        Ok(ChannelId::new(self.id, index, generation))
    }

    #[inline]
    pub fn mailbox(&self, id: ChannelId) -> Result<Mailbox<'_>> {
        let mailbox =
            self.mailboxes.slots.get(id.slot()).map(|slot| Mailbox { shared: self, slot, id });
        mailbox
            .filter(|mailbox| {
                id == ChannelId::new(self.id, id.slot(), id.generation()) && mailbox.is_current()
            })
            .ok_or_else(|| Kind::Channel.stale())
    }
}

#[derive(Clone, Copy)]
pub struct Mailbox<'a> {
    pub shared: &'a LoopShared,
    pub(super) slot: &'a Slot,
    pub(super) id: ChannelId,
}

impl<'a> Mailbox<'a> {
    #[inline]
    fn is_current(&self) -> bool {
        self.slot.tenant.load(Ordering::Acquire) == self.id.generation() + 1
    }

    #[inline]
    pub(super) fn lock(&self) -> Result<MutexGuard<'a, Remote>> {
        let remote = lock(&self.slot.remote);
        if self.is_current() { Ok(remote) } else { Err(Kind::Channel.stale()) }
    }

    pub fn user(&self) -> Result<usize> {
        let user = self.slot.user.load(Ordering::Acquire);
        if self.is_current() { Ok(user) } else { Err(Kind::Channel.stale()) }
    }

    pub fn set_user(&self, user: usize) -> Result {
        self.lock().map(|_guard| self.slot.user.store(user, Ordering::Release))
    }

    pub fn phase(&self) -> Result<Phase> {
        self.lock().map(|remote| remote.phase)
    }

    pub fn was_accepted_by(&self, server: &Server) -> Result<bool> {
        let remote = self.lock()?;
        let own = remote.settings.as_ref().and_then(|settings| settings.server.as_deref());
        Ok(own.is_some_and(|own| std::ptr::eq(own, server)))
    }

    pub fn is_writable(&self) -> Result<bool> {
        self.lock().map(|remote| !remote.unwritable && !remote.sealed)
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.slot.interrupted.load(Ordering::Relaxed)
    }

    pub fn cause(&self) -> Result<Option<Error>> {
        Ok(self.lock()?.facts.as_ref().and_then(|facts| facts.cause.clone()))
    }

    pub fn property(&self, property: Property) -> Result<Option<Vec<u8>>> {
        let remote = self.lock()?;
        let sender = remote.facts.as_ref().and_then(|facts| facts.sender);
        if let (NETREEL_PROPERTY_REMOTE_ADDRESS, Some(sender)) = (property, sender) {
            return Ok(Some(address::format(&sender.into()).into_bytes()));
        }
        let mut published = remote.facts.iter().flat_map(|facts| &facts.properties);
        Ok(published.find(|(key, _)| *key == property).map(|(_, value)| value.clone()))
    }

    /// The lock keeps the loop from closing the socket meanwhile.
    pub fn with_socket<T>(
        &self,
        doing: &str,
        body: impl FnOnce(RawFd) -> io::Result<T>,
    ) -> Result<T> {
        let remote = self.lock()?;
        let Some(fd) = remote.fd else {
            return Err(Error::new(
                NETREEL_ERR_CLOSED,
                format!("{doing}: the channel is not connected"),
            ));
        };
        body(fd).doing(doing)
    }
}

pub(super) fn kib(bytes: usize) -> u32 {
    u32::try_from(bytes / 1024).unwrap_or(u32::MAX)
}

impl Remote {
    pub fn inbox_bytes(&self) -> usize {
        self.inbox.as_ref().map_or(0, |inbox| inbox.queued)
    }

    pub fn set_backlog(&mut self, bytes: usize) {
        self.backlog_kib = kib(bytes);
    }

    pub fn publish(&mut self, property: Property, value: Vec<u8>) {
        let properties = &mut self.facts.get_or_insert_default().properties;
        properties.retain(|(key, _)| *key != property);
        properties.push((property, value));
    }
}

impl<'a> Live<'a> {
    #[inline]
    pub fn mailbox(&self) -> Mailbox<'a> {
        let shared = &*self.reactor.shared;
        Mailbox {
            shared,
            slot: shared.mailboxes.slots.get_or_grow(self.id().slot()),
            id: self.id(),
        }
    }

    pub(super) fn remote(&self) -> MutexGuard<'a, Remote> {
        lock(&self.mailbox().slot.remote)
    }

    /// Makes the handle stale, unless more mail has come. Returns whether it did.
    pub(super) fn give_up_handle(&self) -> bool {
        let (mailbox, mut remote) = (self.mailbox(), self.remote());
        if remote.inbox.is_some() {
            return false;
        }
        mailbox.slot.tenant.store(0, Ordering::Release);
        let contents = mem::take(&mut *remote);
        drop(remote);
        drop(contents);
        let (mailboxes, next) = (&mailbox.shared.mailboxes, self.id().generation() + 1);
        mailboxes.count.fetch_sub(1, Ordering::Relaxed);
        if next < ChannelId::GENERATIONS {
            lock(&mailboxes.vacancies).free.push((self.id().slot(), next));
        }
        true
    }
}

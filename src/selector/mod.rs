//! The mio `Poll`, its wake-ups and its replacement when it goes wrong.

mod spin;
mod waker;

use std::cell::OnceCell;
use std::io;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use mio::unix::SourceFd;
pub use mio::{Events, Interest};
use mio::{Poll, Registry, Token as RawToken};
pub use spin::{SpinDetector, Verdict};
pub use waker::Waker;

use crate::error::{Doing, Result};
use crate::handle::{ChannelId, Key};
use crate::sys::{Alarm, Beacon, Bell, Nanos};

/// Whose event it is. Generations make an event for something that is gone harmless.
#[derive(Clone, Copy)]
pub enum Token {
    Bell,
    Alarm,
    Channel(ChannelId),
    Source(Key),
}

impl Token {
    const BELL: usize = 1 << 48;
    const ALARM: usize = 1 << 49;

    fn encode(self) -> RawToken {
        RawToken(match self {
            Self::Bell => Self::BELL,
            Self::Alarm => Self::ALARM,
            Self::Channel(id) => id.raw() as usize,
            Self::Source(key) => key.bits() as usize,
        })
    }

    #[inline]
    pub fn of(event: &mio::event::Event) -> Self {
        match event.token().0 {
            Self::BELL => Self::Bell,
            Self::ALARM => Self::Alarm,
            bits if bits < Self::BELL => Self::Source(Key::from_bits(bits as u64)),
            bits => Self::Channel(ChannelId::trusted(bits as u64)),
        }
    }
}

/// Edge-triggered. Registrations are by descriptor, so their owners can repeat them after
/// [`Selector::reopen`].
pub struct Selector {
    descriptors: OnceCell<Descriptors>,
    /// Gives the bell to the loop's [`Waker`].
    install: Box<dyn Fn(Bell) + Send>,
    alarm_at: Nanos,
}

struct Descriptors {
    poll: Poll,
    bell: RawFd,
    alarm: Alarm,
    beacon: Option<Beacon>,
}

impl Selector {
    /// It has no descriptors until it is opened, given something to watch, or asked to wait.
    pub fn new(install: impl Fn(Bell) + Send + 'static) -> Self {
        Self { descriptors: OnceCell::new(), install: Box::new(install), alarm_at: Nanos::MAX }
    }

    /// An `embedded` selector also offers a descriptor for another event loop to watch.
    pub fn open(&self, embedded: bool) -> Result<Option<RawFd>> {
        let opened = self.opened(embedded).doing("opening a selector")?;
        Ok(opened.beacon.as_ref().map(Beacon::fd))
    }

    fn opened(&self, embedded: bool) -> io::Result<&Descriptors> {
        if let Some(opened) = self.descriptors.get() {
            return Ok(opened);
        }
        let (bell, alarm) = (Bell::new()?, Alarm::new()?);
        let beacon = embedded.then(Beacon::new).transpose()?;
        let poll = open_poll(bell.fd(), &alarm, beacon.as_ref())?;
        let opened = Descriptors { poll, bell: bell.fd(), alarm, beacon };
        (self.install)(bell);
        Ok(self.descriptors.get_or_init(|| opened))
    }

    /// Swaps in an empty selector. If that fails, the old one stays.
    pub fn reopen(&mut self) -> Result {
        let Some(Descriptors { poll, bell, alarm, beacon }) = self.descriptors.get_mut() else {
            return Ok(());
        };
        let new = open_poll(*bell, alarm, beacon.as_ref()).doing("opening a new selector")?;
        let old = mem::replace(poll, new);
        if let Some(beacon) = beacon {
            // Closing it is not enough if a forked child holds a copy.
            let _ = beacon.unfollow(old.as_raw_fd());
        }
        Ok(())
    }

    fn registry(&self) -> io::Result<&Registry> {
        Ok(self.opened(false)?.poll.registry())
    }

    pub fn register(&self, fd: RawFd, token: Token, interest: Interest) -> io::Result<()> {
        self.registry()?.register(&mut SourceFd(&fd), token.encode(), interest)
    }

    /// Also raises a new edge if the descriptor is ready now.
    pub fn reregister(&self, fd: RawFd, token: Token, interest: Interest) -> io::Result<()> {
        self.registry()?.reregister(&mut SourceFd(&fd), token.encode(), interest)
    }

    pub fn deregister(&self, fd: RawFd) -> io::Result<()> {
        let opened = self.descriptors.get().ok_or(io::ErrorKind::NotFound)?;
        opened.poll.registry().deregister(&mut SourceFd(&fd))
    }

    /// Makes a select end by `deadline`. An earlier alarm is left to ring, which is cheaper than
    /// a system call for each timeout that is set and cancelled.
    pub fn wake_by(&mut self, deadline: Nanos) -> io::Result<()> {
        if deadline < self.alarm_at {
            self.opened(false)?.alarm.set(deadline)?;
            self.alarm_at = deadline;
        }
        Ok(())
    }

    pub fn alarm_rang(&mut self) {
        self.alarm_at = Nanos::MAX;
    }

    #[inline]
    pub fn select(&mut self, events: &mut Events, timeout: Nanos) -> io::Result<()> {
        match self.descriptors.get_mut() {
            Some(opened) => opened.select(events, timeout),
            None if timeout == 0 => Ok(()),
            // It must not wait yet, since a wake-up may just have found no bell.
            None => self.opened(false).map(drop),
        }
    }
}

impl Descriptors {
    #[inline]
    fn select(&mut self, events: &mut Events, timeout: Nanos) -> io::Result<()> {
        self.poll.poll(events, (timeout != Nanos::MAX).then(|| Duration::from_nanos(timeout)))
    }
}

fn open_poll(bell: RawFd, alarm: &Alarm, beacon: Option<&Beacon>) -> io::Result<Poll> {
    let poll = Poll::new()?;
    for (fd, token) in [(bell, Token::Bell), (alarm.fd(), Token::Alarm)] {
        poll.registry().register(&mut SourceFd(&fd), token.encode(), Interest::READABLE)?;
    }
    if let Some(beacon) = beacon {
        beacon.follow(poll.as_raw_fd())?;
    }
    Ok(poll)
}

//! Servers.

use std::ffi::{c_char, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use super::arguments::{self, Buffer, Owned, Put, User, or, output, switch, text, within};
use super::errors::{c_string, guard};
use super::{
    netreel_channel_options, netreel_group, netreel_pipeline, netreel_release, netreel_server,
};
use crate::channel::address::{self, Address};
use crate::channel::{Accepted, DEFAULT_SHUTDOWN_TIMEOUT, Listen, Reactor, Server, Target};
use crate::error::{Error, Result};
use crate::group::{PooledWork, wait_for};
use crate::handle;
use crate::status::{NETREEL_ERR_TIMED_OUT, NETREEL_ERR_WRONG_THREAD, Status};
use crate::sys;

/// A connection that has been accepted and has no channel yet. It is borrowed for the callback.
#[repr(C)]
pub struct netreel_accept {
    /// The socket, for `setsockopt`. Do not close it.
    pub fd: i32,
    /// The peer's address.
    pub remote_address: *const c_char,
    /// All zero. What the callback sets overrides the server's options for this channel.
    pub options: *mut netreel_channel_options,
    /// What the callback stores here becomes the channel's user pointer.
    pub channel_user: *mut c_void,
    /// May be set too. It gets `channel_user`, on any loop, if no handler ever will: the connection
    /// was refused, or its channel could not be opened.
    pub on_dropped: netreel_release,
}

/// Options for `netreel_listen`. One of `boss` and `workers` is required; alone, it does both jobs.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct netreel_listen_options {
    /// `sizeof(netreel_listen_options)`.
    pub size: usize,
    /// One of its loops accepts.
    pub boss: netreel_group,
    /// Its chooser picks a loop for each connection.
    pub workers: netreel_group,
    /// For the accepted channels.
    pub channel: *const netreel_channel_options,
    /// With this many channels open, further clients wait in the backlog. Default: no limit.
    pub max_connections: u64,
    /// Default: the system's limit.
    pub backlog: u32,
    /// `SO_REUSEPORT`, so that other processes can listen on the same port.
    pub reuse_port: u32,
    /// Each worker loop listens, with `SO_REUSEPORT`, and keeps what it accepts. No boss is used.
    pub listener_per_loop: u32,
    /// `[::]` takes no IPv4 clients, which leaves the port free for `0.0.0.0`.
    pub ipv6_only: u32,
    /// Runs on the accepting loop. Returns false to refuse the connection, which is reset.
    pub on_accept:
        Option<extern "C" fn(connection: *mut netreel_accept, user: *mut c_void) -> bool>,
    /// The last callback for `user`, when the listening socket has closed. Any thread.
    pub on_closed: netreel_release,
    /// For the two callbacks above.
    pub user: *mut c_void,
}

fn ask(
    on_accept: extern "C" fn(*mut netreel_accept, *mut c_void) -> bool,
    user: User,
    accepted: &mut Accepted<'_>,
) -> bool {
    let mut options = netreel_channel_options {
        size: size_of::<netreel_channel_options>(),
        ..Default::default()
    };
    let peer = c_string(&address::format(accepted.peer));
    let mut connection = netreel_accept {
        fd: accepted.fd,
        remote_address: peer.as_ptr(),
        options: &raw mut options,
        channel_user: std::ptr::null_mut(),
        on_dropped: None,
    };
    let is_welcome = on_accept(&raw mut connection, user.pointer());
    let channel_user = User::new(connection.channel_user);
    accepted.user = channel_user.0;
    accepted.unclaimed.0 = connection
        .on_dropped
        .map(|on_dropped| Box::new(move || on_dropped(channel_user.pointer())) as _);
    if !is_welcome {
        return false;
    }
    // The connection goes ahead, so that the user's pointer reaches the handlers that free it.
    match options.over(accepted.options) {
        Ok(options) => accepted.options = options,
        Err(error) => tracing::error!("ignored the options that on_accept set: {error}"),
    }
    true
}

/// # Safety
/// The pointer contract.
unsafe fn listen(
    target: Target,
    pipeline: netreel_pipeline,
    options: *const netreel_listen_options,
    server: *mut netreel_server,
) -> Result {
    // SAFETY: as above.
    let (options, out) = unsafe { (arguments::options(options)?, output(server, "server")?) };
    let (boss, workers) = match (options.boss.id, options.workers.id) {
        (0, 0) => {
            return Err(Error::invalid(
                "the listen options name no group: set workers, or boss and workers",
            ));
        }
        (0, _) => (options.workers.find()?, options.workers.find()?),
        (_, 0) => (options.boss.find()?, options.boss.find()?),
        _ => (options.boss.find()?, options.workers.find()?),
    };
    let (per_loop, user, choosing) = (
        switch(options.listener_per_loop, false, "listener_per_loop")?,
        User::new(options.user),
        workers.clone(),
    );
    let listen = Listen {
        stages: pipeline.stages()?,
        // SAFETY: as above.
        options: unsafe { netreel_channel_options::read(options.channel, true) }?,
        backlog: within(
            or(options.backlog.into(), i32::MAX as u64),
            1..=i32::MAX as u64,
            "backlog",
        )? as i32,
        max_connections: or(options.max_connections, u64::MAX),
        reuse_port: switch(options.reuse_port, false, "reuse_port")?,
        ipv6_only: switch(options.ipv6_only, false, "ipv6_only")?,
        acceptors: if per_loop { workers.loops.clone() } else { vec![boss.next()?] },
        workers: workers.core.clone(),
        chooser: (!per_loop).then(|| Box::new(move || choosing.next()) as _),
        filter: options.on_accept.map(|on_accept| {
            Box::new(move |accepted: &mut Accepted<'_>| ask(on_accept, user, accepted)) as _
        }),
    };
    let server = listen
        .start(target, |server| out.put(netreel_server { id: handle::insert(server.clone())? }))?;
    workers.serve(&server);
    let user = Owned(user, options.on_closed);
    server.closed.then(move || drop(user));
    Ok(())
}

/// Binds `address` and starts accepting. Each connection gets the recipe's handlers.
///
/// An address is `host:port`, `[v6]:port`, `unix:path` or `unix:@abstract`. Port 0 picks a free
/// one. A host name is resolved inside this call. A Unix path that nobody listens on any more is
/// reused, and the path is removed when the server closes. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_listen(
    address: *const c_char,
    pipeline: netreel_pipeline,
    options: *const netreel_listen_options,
    server: *mut netreel_server,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe {
        listen(
            Target::Address(Address::parse(text(address, "address")?)?),
            pipeline,
            options,
            server,
        )
    })
}

/// Like `netreel_listen`, on a socket that is already listening, such as one from systemd.
/// On success the library owns `fd`, and the caller must not use or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_listen_descriptor(
    fd: i32,
    pipeline: netreel_pipeline,
    options: *const netreel_listen_options,
    server: *mut netreel_server,
) -> Status {
    // SAFETY: the pointer contract; and `fd` was open, since it was copied, and is now ours.
    guard(|| unsafe {
        listen(Target::Descriptor(fd), pipeline, options, server)
            .map(|()| drop(OwnedFd::from_raw_fd(fd)))
    })
}

impl netreel_server {
    fn find(self) -> Result<Arc<Server>> {
        handle::lookup(self.id)
    }
}

/// The address that the server is bound to, with its real port. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_server_address(
    server: netreel_server,
    buffer: *mut c_char,
    capacity: usize,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe { Buffer::new(buffer, capacity) }?.put_text(server.find()?.address.as_bytes()))
}

/// How many of the server's channels are open. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netreel_server_connections(
    server: netreel_server,
    count: *mut u64,
) -> Status {
    // SAFETY: the pointer contract.
    guard(|| unsafe { output(count, "count") }?.put(server.find()?.connections()))
}

/// Stops accepting. Clients wait in the backlog. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_pause(server: netreel_server) -> Status {
    guard(|| server.find().map(|server| server.set_paused(true)))
}

/// Accepts again. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_resume(server: netreel_server) -> Status {
    guard(|| server.find().map(|server| server.set_paused(false)))
}

/// Closes the listening socket, soon. Its channels stay open. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_close(server: netreel_server) -> Status {
    guard(|| server.find().map(|server| server.close()))
}

/// Closes the listening socket and drains the server's channels as a group's shutdown would,
/// aborting those that are still busy after `timeout_ns`. Zero means 15 s, or the time that a
/// shutdown of its workers has left. It returns at once. `on_drained` may be NULL; it runs on any
/// thread when the last channel has gone. Any thread.
///
/// A later call with a timeout other than zero can bring the deadline forward, never back.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_drain(
    server: netreel_server,
    timeout_ns: u64,
    on_drained: netreel_release,
    user: *mut c_void,
) -> Status {
    guard(|| {
        let server = server.find()?;
        server.drain(timeout_ns);
        let user = Owned(User::new(user), on_drained);
        server.drained.then(move || drop(user));
        Ok(())
    })
}

fn wait(server: &Server, with_channels: bool, timeout: u64) -> Result {
    let (give_up, loops) = (sys::now().saturating_add(timeout), server.loops());
    let draining = || match server.drain_deadline() {
        Some(_) if with_channels => PooledWork::check_drain(server).map(|()| true),
        _ => Ok(false),
    };
    // A drain may have begun already, or may begin during the first wait.
    draining()?;
    if wait_for(&server.closed, give_up, &loops)?
        && (!draining()? || wait_for(&server.drained, give_up, &loops)?)
    {
        return Ok(());
    }
    Err(Error::new(NETREEL_ERR_TIMED_OUT, "the server is still open"))
}

/// Waits until the listening socket has closed and, after `netreel_server_drain`, the channels
/// too. Fails with `NETREEL_ERR_TIMED_OUT`, or `NETREEL_ERR_WRONG_THREAD` on a loop that the
/// server uses and, after a drain, in a pooled handler of one of its channels.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_await(server: netreel_server, timeout_ns: u64) -> Status {
    guard(|| wait(&*server.find()?, true, timeout_ns))
}

/// Closes the listening socket and frees the handle. The channels stay open. Except on a loop, it
/// waits until the address is free again.
#[unsafe(no_mangle)]
pub extern "C" fn netreel_server_free(server: netreel_server) -> Status {
    guard(|| {
        let server = handle::remove::<Server>(server.id)?;
        server.close();
        match Reactor::current(|reactor| reactor.is_none())
            .then(|| wait(&server, false, DEFAULT_SHUTDOWN_TIMEOUT))
        {
            Some(Err(error)) if error.status() != NETREEL_ERR_WRONG_THREAD => Err(error),
            _ => Ok(()),
        }
    })
}

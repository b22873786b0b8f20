//! A connected socket in four bytes.

use std::cell::Cell;
use std::ffi::c_long;
use std::fs::File;
use std::io::{self, IoSlice};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use socket2::{SockAddr, Socket};

use super::process::without_sigpipe;
use super::{MILLISECOND, Nanos, check, count};

const CLOSED: RawFd = -1;

/// Owns a socket, or none, in which case every call fails with EBADF.
pub struct Descriptor(Cell<RawFd>);

impl Default for Descriptor {
    fn default() -> Self {
        Self(Cell::new(CLOSED))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.take();
    }
}

impl Descriptor {
    pub fn put(&self, socket: Socket) {
        self.take();
        self.0.set(socket.into_raw_fd());
    }

    pub fn take(&self) -> Option<Socket> {
        let fd = self.0.replace(CLOSED);
        // SAFETY: `put` took ownership of `fd`, and it has just been given up.
        (fd != CLOSED).then(|| unsafe { Socket::from_raw_fd(fd) })
    }

    pub fn fd(&self) -> RawFd {
        self.0.get()
    }

    /// Lends the socket out for anything that is not on the hot path.
    pub fn with<T>(&self, body: impl FnOnce(&Socket) -> io::Result<T>) -> io::Result<T> {
        let socket = self.take().ok_or(io::Error::from_raw_os_error(libc::EBADF))?;
        let result = body(&socket);
        self.put(socket);
        result
    }

    /// This and `send` go around libc's wrappers, whose thread cancellation costs a percent of a
    /// round trip and could not unwind through here anyway.
    #[inline(always)]
    pub fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `into` is valid for writing its length.
        count(|| unsafe {
            transfer(libc::SYS_recvfrom, self.fd(), into.as_mut_ptr(), into.len(), 0)
        })
    }

    /// Also says whether the bytes came with ancillary data, which ends a read and is dropped.
    pub fn receive_to_barrier(&self, into: &mut [u8], at_barrier: &mut bool) -> io::Result<usize> {
        let mut part = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // SAFETY: all zeroes is a valid `msghdr`.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
        // SAFETY: the one part is `into`, which is valid for writing its length.
        let length = count(|| unsafe { libc::recvmsg(self.fd(), &mut message, 0) })?;
        *at_barrier = message.msg_flags & libc::MSG_CTRUNC != 0;
        Ok(length)
    }

    /// With `more`, the kernel may hold back a last, partial segment for the next send.
    #[inline(always)]
    pub fn send(&self, parts: &[IoSlice<'_>], more: bool) -> io::Result<usize> {
        let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
        if let [only] = parts {
            // SAFETY: `only` is valid for reading its length.
            return count(|| unsafe {
                transfer(libc::SYS_sendto, self.fd(), only.as_ptr(), only.len(), flags)
            });
        }
        // SAFETY: all zeroes is a valid `msghdr`.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        message.msg_iov = parts.as_ptr().cast_mut().cast();
        message.msg_iovlen = parts.len() as _;
        // SAFETY: `IoSlice` has the layout of `iovec`, and the kernel only reads them.
        count(|| unsafe { libc::sendmsg(self.fd(), &message, flags) })
    }

    pub fn send_file(&self, file: &File, offset: u64, length: usize) -> io::Result<usize> {
        let mut offset = offset as libc::off_t;
        // SAFETY: `offset` is valid for reading and writing.
        without_sigpipe(length, || unsafe {
            libc::sendfile(self.fd(), file.as_raw_fd(), &mut offset, length)
        })
    }

    /// Bytes that the kernel has taken and the peer has not.
    pub fn unacknowledged(&self) -> u64 {
        queued(self.fd(), libc::TIOCOUTQ)
    }

    /// Only TCP keeps these times, to a few milliseconds.
    pub fn silences(&self) -> Option<Silences> {
        let mut info = [0; size_of::<libc::tcp_info>()];
        Self::option(self.fd(), libc::IPPROTO_TCP, libc::TCP_INFO, &mut info).ok()?;
        let at = |offset: usize| {
            Some(Nanos::from(u32::from_ne_bytes(*info[offset..].first_chunk()?)) * MILLISECOND)
        };
        Some(Silences {
            of_ours: at(std::mem::offset_of!(libc::tcp_info, tcpi_last_data_sent))?,
            of_peer: at(std::mem::offset_of!(libc::tcp_info, tcpi_last_data_recv))?,
        })
    }

    pub fn option(fd: RawFd, level: i32, name: i32, value: &mut [u8]) -> io::Result<usize> {
        if (level, name) == (libc::SOL_SOCKET, libc::SO_GET_FILTER) {
            return Err(io::Error::other("SO_GET_FILTER does not count its length in bytes"));
        }
        let mut length = value.len() as libc::socklen_t;
        // SAFETY: `value` is valid for writing `length` bytes, and no other option writes more.
        check(unsafe {
            libc::getsockopt(fd, level, name, value.as_mut_ptr().cast(), &mut length)
        })?;
        Ok(length as usize)
    }

    pub fn set_option(fd: RawFd, level: i32, name: i32, value: &[u8]) -> io::Result<()> {
        let length = value.len() as libc::socklen_t;
        // SAFETY: `value` is valid for reading `length` bytes.
        check(unsafe { libc::setsockopt(fd, level, name, value.as_ptr().cast(), length) }).map(drop)
    }

    pub fn local_address(fd: RawFd) -> io::Result<SockAddr> {
        // SAFETY: `storage` is valid for writing `length` bytes.
        filled_address(|storage, length| unsafe { libc::getsockname(fd, storage, length) })
    }

    /// Unlike `getpeername` this still answers after a reset, so no channel stores its peer.
    pub fn peer_address(fd: RawFd) -> io::Result<SockAddr> {
        // SO_PEERNAME cuts the address to the length that it is given, and refuses a greater one.
        let first = |bytes: usize| {
            filled_address(|storage, length| {
                *length = bytes as _;
                // SAFETY: `storage` has room for any address, and `bytes` is the size of one.
                unsafe {
                    libc::getsockopt(
                        fd,
                        libc::SOL_SOCKET,
                        libc::SO_PEERNAME,
                        storage.cast(),
                        length,
                    )
                }
            })
        };
        match first(size_of::<libc::sockaddr_in>()) {
            Ok(address) if address.is_ipv4() => Ok(address),
            Ok(address) if address.is_ipv6() => first(size_of::<libc::sockaddr_in6>()),
            _ => filled_address(|storage, length| {
                // SAFETY: `storage` is valid for writing `length` bytes.
                unsafe { libc::getpeername(fd, storage, length) }
            }),
        }
    }

    /// The process, user and group at the other end of a Unix socket.
    pub fn peer_credentials(fd: RawFd) -> io::Result<[u32; 3]> {
        let mut bytes = [0; size_of::<libc::ucred>()];
        Self::option(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, &mut bytes)?;
        let (fields, _) = bytes.as_chunks();
        Ok([0, 1, 2].map(|field| u32::from_ne_bytes(fields[field])))
    }
}

/// `call` is a system call that fills in an address and its length.
fn filled_address(
    call: impl FnOnce(*mut libc::sockaddr, &mut libc::socklen_t) -> i32,
) -> io::Result<SockAddr> {
    // SAFETY: `try_init` lends zeroed storage with its length, and the kernel sets both or fails.
    unsafe { SockAddr::try_init(|storage, length| check(call(storage.cast(), &mut *length))) }
        .map(|(_, address)| address)
}

/// How long ago each end of a connection last sent data.
pub struct Silences {
    pub of_ours: Nanos,
    pub of_peer: Nanos,
}

/// The length of the queue that `request` names, or zero if the socket will not say.
pub(super) fn queued(fd: RawFd, request: libc::Ioctl) -> u64 {
    assert!(matches!(request, libc::TIOCOUTQ | libc::FIONREAD));
    let mut bytes: libc::c_int = 0;
    // SAFETY: both requests write one `int`.
    unsafe { libc::ioctl(fd, request, &mut bytes) };
    bytes as u64
}

/// `recvfrom` or `sendto`, with no address.
///
/// # Safety
/// `bytes` is valid for what the call does with `length` bytes.
#[inline(always)]
unsafe fn transfer(call: c_long, fd: RawFd, bytes: *const u8, length: usize, flags: i32) -> isize {
    let (fd, flags, none) = (c_long::from(fd), c_long::from(flags), 0usize);
    // SAFETY: as above.
    unsafe { libc::syscall(call, fd, bytes, length, flags, none, none) as isize }
}

/// A copy of a descriptor that the caller keeps.
pub fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers, and on success the new descriptor is ours alone.
    unsafe { check(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0)).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

pub fn check_open(fd: RawFd) -> io::Result<()> {
    // SAFETY: the call takes no pointers and changes nothing.
    check(unsafe { libc::fcntl(fd, libc::F_GETFD) }).map(drop)
}

/// Resets a connection now, though copies of its socket stay open.
pub fn disconnect(socket: &Socket) {
    // SAFETY: all zeroes is a valid `sockaddr`, whose family is AF_UNSPEC.
    let disconnected = unsafe {
        let nowhere: libc::sockaddr = mem::zeroed();
        check(libc::connect(socket.as_raw_fd(), &nowhere, size_of_val(&nowhere) as _))
    };
    if disconnected.is_err() {
        // A Unix socket has no reset.
        let _ = socket.shutdown(std::net::Shutdown::Both);
    }
}

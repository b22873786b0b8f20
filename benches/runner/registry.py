"""Every contender. Commands run from the repository's root; benches/README.md has their contract."""

from typing import NamedTuple


class Contender(NamedTuple):
    """A program, and the modes that it serves."""

    name: str
    language: str
    command: str
    modes: str


def netty(transport: str) -> str:
    """Return the command of Netty on one of its transports."""
    return (
        f"java -Dtransport={transport} -Dio.netty.leakDetection.level=disabled"
        " -Dio.netty.buffer.checkAccessible=false -Dio.netty.buffer.checkBounds=false"
        " -cp build/bench/netty:build/bench/netty/jars/* NettyServer"
    )


# Or else glibc maps and unmaps memory for each of these peers' large read buffers.
KEEP_HEAP = "env MALLOC_MMAP_THRESHOLD_=16777216 MALLOC_TRIM_THRESHOLD_=67108864"
ASYNCIO = f"{KEEP_HEAP} build/bench/venv/bin/python benches/peers/asyncio_server.py"
STREAMS = "echo lines lengths"
UVLOOP = f"{STREAMS} unix udp tls-echo tls-lines pooled push broadcast tasks timers"
EVERY_MODE = f"{UVLOOP} chain sendfile"
JAVA_MODES = f"{EVERY_MODE} copied"

OUR_PYTHON = "build/venv/bin/python benches/netreel"
OUR_ASYNCIO = f"{OUR_PYTHON}/asyncio_contender.py"

CONTENDERS = (
    Contender("netreel-c", "c", "build/bench/netreel-c", f"{EVERY_MODE} features"),
    *(
        Contender(f"netreel-c+{feature}", "c", f"env FEATURE={feature} build/bench/netreel-c", "features")
        for feature in ("idle", "encoder", "decoder", "loops")
    ),
    Contender("netreel-cpp", "c++", "build/bench/netreel-cpp", EVERY_MODE),
    Contender(
        "netreel-java",
        "java",
        "java -cp build/netreel.jar:build/bench/netreel-java NetreelServer",
        JAVA_MODES,
    ),
    Contender("netreel-python", "python", f"{OUR_PYTHON}/server.py", EVERY_MODE),
    Contender("netreel-asyncio", "python", f"{OUR_ASYNCIO} async", "echo lines"),
    Contender("netreel-asyncio-plain", "python", f"{OUR_ASYNCIO} plain", "echo lines"),
    Contender("epoll", "c", "build/bench/epoll", f"{STREAMS} unix udp sendfile"),
    Contender("libuv", "c", "build/bench/libuv", f"{STREAMS} unix udp tasks timers"),
    Contender("libuv-gathered", "c", "build/bench/libuv-gathered", "lines lengths"),
    Contender("libevent", "c", f"{KEEP_HEAP} build/bench/libevent", f"{STREAMS} tls-echo tls-lines"),
    Contender("libevent-readln", "c", f"{KEEP_HEAP} build/bench/libevent-readln", "lines"),
    Contender("asio", "c++", "build/bench/asio", STREAMS),
    Contender("gnet", "go", "build/bench/gnet", STREAMS),
    Contender("netty-nio", "java", netty("NIO"), JAVA_MODES),
    Contender("netty-epoll", "java", netty("EPOLL"), JAVA_MODES),
    Contender("netty-io_uring", "java", netty("IO_URING"), JAVA_MODES),
    Contender("asyncio", "python", f"{ASYNCIO} asyncio protocol", "echo lines"),
    Contender("uvloop", "python", f"{ASYNCIO} uvloop protocol", UVLOOP),
    Contender(
        "uvloop-gathered", "python", f"{ASYNCIO} uvloop gathered", "lines lengths tls-lines pooled broadcast"
    ),
    Contender("uvloop-streams", "python", f"{ASYNCIO} uvloop streams", "echo lines"),
    Contender("rloop", "python", f"{ASYNCIO} rloop protocol", "echo lines"),
    # The same program again: how far it is from "epoll" shows how much of a ratio is noise.
    # It is last, so that it also shows any effect of the order.
    Contender("epoll-control", "c", "build/bench/epoll", "echo"),
)

"""Servers and clients on real sockets, in each reactor mode."""

import errno
import hashlib
import os
import pickle
import queue
import random
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    ANY_PORT,
    LINES,
    PATIENCE,
    Echo,
    dial,
    eventually,
    exchange,
    handler,
    host_and_port,
    receive,
)

import netreel
from netreel import _link


def collector():
    messages = queue.Queue()
    return handler(on_read=lambda _, each: messages.put(each)), lambda: messages.get(timeout=PATIENCE)


def test_many_clients_get_every_line_back(serve):
    def talk(seed):
        sizes = random.Random(seed).choices([0, 1, 60, 5000, 200_000], [30, 30, 300, 5, 1], k=1000)
        lines = b"".join(b"%d" % index + b"x" * size + b"\n" for index, size in enumerate(sizes))
        with dial(server.address) as peer:
            threading.Thread(target=peer.sendall, args=(lines,)).start()
            return receive(peer, len(lines)) == lines

    server = serve(LINES, Echo)
    with ThreadPoolExecutor(8) as clients:
        assert all(clients.map(talk, range(8)))


def test_a_half_closed_client_gets_the_whole_of_a_large_reply(serve):
    reply = random.Random(1).randbytes(8 << 20)
    assert exchange(serve(handler(on_read=lambda ctx, _: ctx.write(reply))).address, b"x") == reply


def test_large_replies_to_one_read_wait_for_a_slow_client(serve):
    peaks, reply = [], bytes(1 << 20)

    def on_read(ctx, _):
        peaks.append(ctx.channel.loop.metrics().buffered_bytes)
        ctx.write(reply)

    with dial(serve(LINES, handler(on_read=on_read)).address) as peer:
        peer.sendall(b"\n" * 200)
        assert all(receive(peer, len(reply)) == reply for _ in range(200))
    assert max(peaks) < 8 << 20


NUMBERED_LINES = [b"%099d\n" % number for number in range(100)]
TEN_LINES = netreel.ChannelOptions(high_water_bytes=1000, low_water_bytes=1)


def test_a_run_that_has_used_its_room_goes_on_gathering(monkeypatch):
    direct, write = [], _link._write
    monkeypatch.setattr(_link, "_write", lambda *arguments: direct.append(arguments) or write(*arguments))
    with netreel.listen(ANY_PORT, LINES, Echo, options=TEN_LINES) as server:
        assert exchange(server.address, b"".join(NUMBERED_LINES)) == b"".join(NUMBERED_LINES)
    assert 0 < len(direct) <= 10


@pytest.mark.parametrize("last", [9, 10, 11, 25])
@pytest.mark.parametrize("stop_first", [False, True])
def test_further_room_does_not_carry_a_run_past_a_pause(last, stop_first):
    seen = []

    def echo(ctx, line):
        seen.append(line)
        steps = [lambda: ctx.write(line), ctx.channel.pause if line == NUMBERED_LINES[last] else int]
        for step in reversed(steps) if stop_first else steps:
            step()

    with netreel.Group() as group:
        server = netreel.listen(ANY_PORT, LINES, handler(on_read=echo), options=TEN_LINES, workers=group)
        with dial(server.address) as peer:
            peer.sendall(b"".join(NUMBERED_LINES))
            assert receive(peer, 100 * (last + 1)) == b"".join(NUMBERED_LINES[: last + 1])
            assert group.next().submit(seen.copy).result(PATIENCE) == NUMBERED_LINES[: last + 1]
        group.close(0)


def test_binary_behind_its_announcement_arrives_whole_after_a_swap(serve):
    class Upload(netreel.Handler):
        binary = False

        def on_read(self, ctx, frame):
            self.binary = not self.binary
            if self.binary:
                ctx.channel.replace(LINES, netreel.FixedDecoder(int(frame)))
            else:
                ctx.write(hashlib.sha256(frame).digest())
                ctx.channel.replace(netreel.FixedDecoder, LINES)

    blobs = [random.Random(size).randbytes(size) for size in (5_000_000, 3, 1000)]
    reply = exchange(serve(LINES, Upload).address, b"".join(b"%d\n%s" % (len(each), each) for each in blobs))
    assert reply == b"".join(hashlib.sha256(each).digest() for each in blobs)


def test_one_channels_exception_leaves_the_others_alone(serve, logged):
    server = serve(LINES, handler(on_read=lambda ctx, line: ctx.write(b"%d" % int(line))))
    with dial(server.address) as bystander:
        assert exchange(server.address, b"1\nx\n2\n") == b"1"
        bystander.sendall(b"3\n")
        assert receive(bystander, 1) == b"3"
    assert [type(each) for each in logged()] == [ValueError]


def test_a_factory_that_fails_closes_its_channel(serve, logged):
    with dial(serve(lambda: None).address) as peer:
        assert receive(peer) == b""
    assert "not a netreel.Handler" in str(logged()[0])


@pytest.mark.parametrize("encoders", [(), (netreel.LengthPrepender(),)])
def test_writes_that_alternate_between_threads_keep_their_order(serve, encoders):
    written = []

    def on_read(ctx, _):
        def write(size):
            written.append(b"%d;" % len(written) * size)
            ctx.write(written[-1])

        for elsewhere, size in [(choice.random() < 0.5, choice.choice([1, 1, 1, 20_000])) for _ in range(4)]:
            other.submit(write, size).result() if elsewhere else write(size)

    choice = random.Random(2)
    with ThreadPoolExecutor(1) as other:
        reply = exchange(serve(LINES, *encoders, handler(on_read=on_read)).address, b"\n" * 100)
    assert len(written) == 400
    assert reply == b"".join((len(each).to_bytes(4) if encoders else b"") + each for each in written)


def test_writes_that_race_with_batches_keep_their_order(serve):
    lock, numbers, contexts = threading.Lock(), iter(range(40_000)), queue.Queue()

    def write(ctx, _=None):
        with lock:
            ctx.write(b"%d\n" % next(numbers))

    def produce():
        ctx = contexts.get(timeout=PATIENCE)
        for _ in range(20_000):
            write(ctx)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    expected = b"".join(b"%d\n" % each for each in range(40_000))
    try:
        server = serve(LINES, handler(on_active=contexts.put, on_read=write))
        with dial(server.address) as peer, ThreadPoolExecutor(2) as threads:
            threads.submit(produce)
            reply = threads.submit(receive, peer, len(expected))
            for _ in range(5000):
                peer.sendall(b"\n" * 4)
            assert reply.result() == expected
    finally:
        sys.setswitchinterval(interval)


def test_a_channel_closed_by_another_in_the_same_batch_gets_no_frame():
    channels, frames = [], []

    def on_read(ctx, line):
        frames.append(line)
        for each in channels:
            each.write(b"bye")
            each.close()

    with netreel.Group(embedded=True) as group:
        pairs = [socket.socketpair() for _ in range(2)]
        opening = [netreel.connect(ours, handler(on_read=on_read), loop=group) for ours, _ in pairs]
        while not all(each.done() for each in opening):
            group.loops[0].run_once(PATIENCE)
        channels += [each.result() for each in opening]
        for _, peer in pairs:
            peer.sendall(b"x")
        while not frames:
            group.loops[0].run_once(PATIENCE)
        for _, peer in pairs:
            with peer:
                assert peer.recv(9) == b"bye"
    assert frames == [b"x"]


def test_a_broadcast_keeps_its_place_among_writes(serve):
    room = netreel.ChannelGroup()

    def on_read(ctx, line):
        ctx.write(b"<")
        room.write(line)
        room.write(b"others", exclude=ctx.channel)
        ctx.write(b">")

    server = serve(LINES, handler(on_active=lambda ctx: room.add(ctx.channel), on_read=on_read))
    with dial(server.address) as speaker, dial(server.address) as listener:
        eventually(lambda: len(room) == 2)
        assert {each.remote_address for each in room} == {
            "{}:{}".format(*each.getsockname()) for each in (speaker, listener)
        }
        speaker.sendall(b"a\nb\n")
        assert receive(speaker, 8) == b"<a\n><b\n>"
        room.close()
        assert receive(listener) == b"a\nothersb\nothers"
    eventually(lambda: not room)


def test_a_blocked_pooled_channel_holds_up_no_other_and_a_drain_waits_for_it():
    entered, go_on = threading.Event(), threading.Event()

    def on_read(ctx, line):
        ctx.write(line)
        if line == b"block\n":
            entered.set()
            go_on.wait(PATIENCE)
            ctx.write(b"done\n")

    with ThreadPoolExecutor(2) as pool:
        server = netreel.listen(ANY_PORT, LINES, handler(on_read=on_read), executor=pool)
        with dial(server.address) as blocked:
            blocked.sendall(b"block\n")
            assert receive(blocked, 6) == b"block\n" and entered.wait(PATIENCE)
            assert exchange(server.address, b"other\n") == b"other\n"
            drained = server.drain()
            server.closed().result(PATIENCE)
            assert not drained.done()
            go_on.set()
            assert receive(blocked) == b"done\n"
        drained.result(PATIENCE)


def test_a_pooled_handler_can_wait_for_room_and_for_its_close():
    causes = queue.Queue()

    def on_read(ctx, _):
        for _ in range(100):
            ctx.write(bytes(1 << 20))
            ctx.drain().result(PATIENCE)
        causes.put(ctx.close().result(PATIENCE))

    with (
        ThreadPoolExecutor(1) as pool,
        netreel.listen(ANY_PORT, handler(on_read=on_read), executor=pool) as server,
    ):
        assert len(exchange(server.address, b"x")) == 100 << 20
        assert causes.get(timeout=PATIENCE) is None


def test_an_executor_that_has_shut_down_costs_only_its_channels():
    pool = ThreadPoolExecutor(1)
    pool.shutdown()
    with netreel.listen(ANY_PORT, Echo, executor=pool) as server, pytest.raises(ConnectionResetError):
        with dial(server.address) as peer:
            peer.recv(1)


def test_a_held_channel_outlives_the_peers_end(serve):
    def on_read(ctx, data):
        ctx.channel.hold()
        ctx.call_later(0.02, lambda: (ctx.write(data), ctx.channel.release()))

    assert exchange(serve(handler(on_read=on_read)).address, b"late") == b"late"


def test_on_accept_refuses_or_sets_options(logged):
    verdicts = iter([False, None, netreel.ChannelOptions(no_delay=False), True])
    tell = handler(on_read=lambda ctx, _: ctx.write(b"%d" % ctx.channel.getsockopt(6, socket.TCP_NODELAY)))
    with netreel.listen(ANY_PORT, tell, on_accept=lambda _: next(verdicts)) as server:
        for _ in range(2):
            with pytest.raises(ConnectionResetError), dial(server.address) as peer:
                peer.recv(1)
        assert [exchange(server.address, b"?") for _ in range(2)] == [b"0", b"1"]
    assert "must return a bool" in str(logged()[0])


def test_a_client_connects_by_name_and_sends_a_file(tmp_path):
    (tmp_path / "file").write_bytes(b"skip:from a file\n")
    collect, take = collector()
    with netreel.listen(ANY_PORT, Echo, threads=2) as server:
        with netreel.connect(("localhost", server.port), LINES, collect).result(PATIENCE) as channel:
            assert (channel.remote_host, channel.remote_address) == ("localhost", server.address)
            with (tmp_path / "file").open("rb") as file:
                channel.write(b"> ")
                channel.send_file(file, 5).result(PATIENCE)
            assert take() == b"> from a file\n"
        assert not channel.is_open


def test_system_errors_are_the_built_in_classes():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError) as refused:
            netreel.connect(bound.getsockname()).result(PATIENCE)
        bound.listen()
        with pytest.raises(netreel.Error) as in_use:
            netreel.listen(bound.getsockname(), threads=1)
    assert (refused.value.errno, in_use.value.errno) == (errno.ECONNREFUSED, errno.EADDRINUSE)
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (type(copy), str(copy)) == (type(refused.value), str(refused.value))


@pytest.mark.parametrize(
    ("address", "options", "error"),
    [
        ("127.0.0.1", {}, ValueError),
        ("127.0.0.1:0\0", {}, ValueError),
        (None, {}, TypeError),
        (7007, {}, TypeError),
        (ANY_PORT, {"on_accept": True}, TypeError),
        (ANY_PORT, {"workers": 4}, TypeError),
        (ANY_PORT, {"backlog": -1}, ValueError),
        (ANY_PORT, {"executor": 4}, TypeError),
        (ANY_PORT, {"options": {}}, TypeError),
        (ANY_PORT, {"wrokers": None}, TypeError),
    ],
)
def test_bad_arguments_are_refused(address, options, error):
    for call in (netreel.listen, netreel.connect):
        with pytest.raises(error if call is netreel.listen else (error, TypeError)):
            call(address, Echo, **options)


def test_a_factory_that_needs_arguments_is_refused_before_any_client_comes():
    with pytest.raises(TypeError, match="no arguments"):
        netreel.listen(ANY_PORT, lambda ctx, data: None)


def test_a_unix_socket_tells_its_peer(tmp_path):
    tell = handler(on_read=lambda ctx, _: ctx.write(b"%d" % ctx.channel.peer_credentials.pid))
    with netreel.listen(f"unix:{tmp_path}/socket", tell) as server:
        assert int(exchange(server.address, b"?")) == os.getpid()
    assert not (tmp_path / "socket").exists()


def test_a_listening_socket_is_adopted():
    inherited = socket.create_server(("127.0.0.1", 0))
    with netreel.listen(inherited, Echo) as server:
        assert inherited.fileno() == -1
        assert exchange(server.address, b"x") == b"x"


def test_a_second_server_shares_the_port_and_takes_over():
    with netreel.listen(ANY_PORT, Echo, reuse_port=True) as first:
        second = netreel.listen(first.address, Echo, reuse_port=True, listener_per_loop=True, threads=2)
    with second:
        assert exchange(first.address, b"x") == b"x"


def test_a_proxy_header_gives_the_clients_address(serve):
    def on_active(ctx):
        ctx.write(f"{ctx.channel.remote_address} {ctx.channel.proxy.tlvs} ".encode())

    server = serve(netreel.ProxyProtocolDecoder(), handler(on_active=on_active), Echo)
    assert exchange(server.address, b"PROXY TCP4 127.0.0.9 127.0.0.1 99 80\r\nhi") == b"127.0.0.9:99 [] hi"
    version_2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x11\x7f\0\0\x09\x7f\0\0\1\0\x63\0\x50\1\0\2h2"
    assert exchange(server.address, version_2) == b"127.0.0.9:99 [(1, b'h2')] "


@pytest.mark.parametrize("pooled", [False, True])
def test_datagrams_come_whole_and_are_answered_to_their_sender(pooled):
    twice = handler(
        on_read=lambda ctx, data: (ctx.write(data), ctx.write(ctx.channel.remote_address.encode()))
    )
    with (
        ThreadPoolExecutor(1) as pool,
        netreel.open_udp(ANY_PORT, twice, executor=pool if pooled else None).result(PATIENCE) as channel,
        socket.socket(type=socket.SOCK_DGRAM) as peer,
    ):
        peer.settimeout(PATIENCE)
        peer.connect(host_and_port(channel.local_address))
        for size in (0, 1, 65_507):
            peer.send(bytes(size))
            assert peer.recv(1 << 16) == bytes(size)
            assert host_and_port(peer.recv(99).decode()) == peer.getsockname()


def test_a_datagram_passes_encoders_on_its_way_to_an_address():
    collect, take = collector()
    text = handler(on_write=lambda ctx, message: ctx.write(message.encode()))
    with netreel.open_udp(ANY_PORT, collect).result() as receiver:
        with netreel.open_udp(ANY_PORT, text).result() as sender:
            sender.write_to(receiver.local_address, "addressed")
        assert take() == b"addressed"
        with netreel.open_udp(None, remote_address=receiver.local_address).result() as sender:
            sender.write(b"connected")
        assert take() == b"connected"


def test_a_handler_whose_only_callback_is_misnamed_is_refused():
    with pytest.raises(TypeError, match="not `on_data`"):
        netreel.listen(ANY_PORT, handler(on_data=lambda ctx, data: ctx.write(data)))


def test_a_unix_server_says_that_it_has_no_port(tmp_path):
    with netreel.listen(f"unix:{tmp_path}/socket") as server, pytest.raises(ValueError, match="has no port"):
        _ = server.port

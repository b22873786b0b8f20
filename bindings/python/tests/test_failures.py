"""Ways to fail in which the binding's own code could change the outcome."""

import contextlib
import os
import queue
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ANY_PORT, LINES, PATIENCE, Echo, Lines, dial, eventually, exchange, handler, receive

import netreel


def announcer():
    contexts = queue.Queue()
    made = handler(on_active=lambda ctx: (contexts.put(ctx), ctx.fire_active()))
    return made, lambda: contexts.get(timeout=PATIENCE)


def test_a_closed_channel_never_reaches_the_connection_in_its_place():
    announce, take = announcer()
    stray = handler(on_read=lambda ctx, _: (misuse(), ctx.write(b"own")))

    def misuse():
        for writer in (old, old.channel):
            with pytest.raises(netreel.ClosedError):
                writer.write(b"stray")
        old.channel.abort()

    with netreel.listen(ANY_PORT, announce, stray, threads=1) as server:
        dial(server.address).close()
        old = take()
        eventually(lambda: server.connections == 0)
        with dial(server.address) as peer:
            take()
            misuse()
            peer.sendall(b"?")
            peer.shutdown(socket.SHUT_WR)
            assert receive(peer) == b"own"


def test_input_that_came_before_a_failed_write_is_delivered(serve):
    (announce, take), lines = announcer(), []

    def on_read(ctx, line):
        lines.append(line)
        with contextlib.suppress(netreel.ClosedError):
            ctx.write(line)

    with dial(serve(LINES, announce, handler(on_read=on_read)).address) as peer:
        channel = take().channel
        channel.pause()
        channel.send(b"paused").result(PATIENCE)
        peer.sendall(b"a\nb\n")
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with pytest.raises(ConnectionError):
        for _ in range(10_000):
            channel.send(b"x").result(PATIENCE)
    channel.resume()
    assert isinstance(channel.closed().result(PATIENCE), ConnectionError)
    assert lines == [b"a\n", b"b\n"]


def test_100000_writes_chained_on_their_futures_all_arrive():
    numbers = iter(range(100_000))

    def send_next(_):
        if (number := next(numbers, None)) is not None:
            test.channel.send(number.to_bytes(4)).add_done_callback(send_next)

    with netreel.EmbeddedChannel() as test:
        send_next(None)
        assert test.read_output() == b"".join(each.to_bytes(4) for each in range(100_000))


def test_a_write_that_races_with_shutdown_is_refused_or_completes_and_arrives():
    for turn in range(10):
        (announce, take), sent = announcer(), []
        with netreel.Group() as group, ThreadPoolExecutor(1) as reader:
            with dial(netreel.listen(ANY_PORT, announce, Echo, workers=group).address) as peer:
                peer.sendall(b"?")
                assert receive(peer, 1) == b"?"
                channel, received = take().channel, reader.submit(receive, peer)
                with contextlib.suppress(netreel.ClosedError):
                    while len(sent) < 20_000:
                        sent.append(channel.send(b"x"))
                        if len(sent) == 1 + 20 * turn:
                            group.shutdown()
                assert len(received.result()) == len(sent)
        assert {each.result(0) for each in sent} == {None}


def test_a_relay_whose_ends_both_send_before_they_read_holds_little_and_loses_nothing():
    (announce, take), data, other = announcer(), bytes(range(251)) * 100_000, {}
    forward = handler(on_read=lambda ctx, piece: other[ctx.channel].write(piece))
    with (
        netreel.listen(ANY_PORT, announce, forward, threads=1) as server,
        dial(server.address) as first,
        dial(server.address) as second,
        ThreadPoolExecutor(2) as senders,
    ):
        near, far = take().channel, take().channel
        other |= {near: far, far: near}
        near.link(far)
        far.link(near)
        sending = [senders.submit(peer.sendall, data) for peer in (first, second)]
        eventually(lambda: not near.is_writable and not far.is_writable)
        assert receive(first, len(data)) == data
        assert server.workers.metrics().buffered_bytes < 2 << 20
        assert receive(second, len(data)) == data
        assert [each.result() for each in sending] == [None, None]


def test_a_thread_that_cannot_start_is_an_error_and_leaves_nothing(monkeypatch, logged):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with netreel.Group() as group:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            with pytest.raises(netreel.Error, match="thread"):
                netreel.listen(ANY_PORT, Echo, workers=group)
            with pytest.raises(netreel.Error, match="thread"):
                group.next().call_soon(pytest.fail, "a refused task ran")
        with netreel.listen(ANY_PORT, Echo, workers=group) as server:
            assert exchange(server.address, b"x") == b"x"
    assert [type(each) for each in logged()] == [RuntimeError] * 2


def test_a_decoder_takes_linear_time_for_a_large_frame_in_tiny_reads():
    """Copying or searching what is held at each read would cover 100 GB."""
    size, reads = 10 << 20, 10_000
    shown = set()

    class Large(Lines):
        max_frame_bytes = size

        def decode(self, data, seen):
            shown.add((id(data), seen == len(data) - 1))
            return super().decode(data, seen)

    with netreel.EmbeddedChannel(Large) as test:
        test.feed(bytes(size - reads))
        shown.clear()
        for _ in range(reads):
            test.feed(b"\0")
        ((_, only_one_byte_was_new),) = shown
        test.feed(b"\n")
        assert only_one_byte_was_new and test.read_inbound() == [bytes(size) + b"\n"]


def test_a_decoder_may_hold_1_mib_and_no_more():
    with netreel.EmbeddedChannel(Lines) as test:
        test.feed(bytes(1 << 20))
        with pytest.raises(netreel.FrameTooLongError, match="1048576"):
            test.feed(b"\0")


def test_an_icmp_error_is_reported_and_the_channel_lives():
    errors = queue.Queue()
    passes_on = handler(on_error=lambda ctx, error: (errors.put(error), ctx.fire_error(error)))
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.settimeout(PATIENCE)
        peer.bind(("127.0.0.1", 0))
        # Connected elsewhere, it refuses datagrams and keeps its port.
        peer.connect(peer.getsockname())
        with netreel.open_udp(None, passes_on, remote_address=peer.getsockname()).result(PATIENCE) as channel:
            channel.write(b"refused")
            assert isinstance(errors.get(timeout=PATIENCE), ConnectionRefusedError)
            peer.connect(("127.0.0.1", int(channel.local_address.rpartition(":")[2])))
            channel.loop.submit(channel.write, b"heard").result(PATIENCE)
            assert peer.recv(9) == b"heard"


@pytest.mark.parametrize("how", ["cancels", "breaks", "refuses"])
def test_an_executor_that_drops_a_job_costs_only_its_channel(how, logged):
    release, accepted, removed = threading.Event(), threading.Event(), queue.Queue()

    class Dropping(ThreadPoolExecutor):
        def submit(self, *job):
            if how == "refuses":
                raise queue.Full
            return super().submit(*job)

    def stall():
        accepted.set()
        release.wait(PATIENCE)
        if how == "breaks":
            raise OSError("no database")

    def on_added(_):
        # `shutdown` holds the lock that this needs while it cancels.
        with contextlib.suppress(RuntimeError, queue.Full):
            pool.submit(int)

    pool = Dropping(1, initializer=stall)
    made = handler(on_added=on_added, on_removed=removed.put)
    with netreel.Group() as group:
        server = netreel.listen(ANY_PORT, made, workers=group, executor=pool)
        with pytest.raises(ConnectionResetError), dial(server.address) as peer:
            if how != "refuses":
                assert accepted.wait(PATIENCE)
                group.next().submit(int).result(PATIENCE)
            if how == "cancels":
                threading.Thread(target=lambda: pool.shutdown(cancel_futures=True), daemon=True).start()
            else:
                release.set()
            peer.recv(1)
        removed.get(timeout=PATIENCE)
        release.set()


@pytest.mark.parametrize("where", ["factory", "on_added", "on_active"])
@pytest.mark.parametrize("start", [netreel.connect, netreel.open_udp])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_handler_that_cannot_be_set_up_fails_the_opening_and_leaves_no_channel(
    where, start, pooled, logged
):
    def fail(*_):
        raise KeyError(where)

    stage = fail if where == "factory" else handler(**{where: fail})
    with netreel.listen(ANY_PORT, Echo) as server, ThreadPoolExecutor(1) as pool, netreel.Group() as group:
        opening = start(server.address, stage, loop=group, executor=pool if pooled else None)
        assert [opening.exception(PATIENCE)] == logged() != [None]
        eventually(lambda: group.metrics().channels == 0)


def test_a_peers_address_that_was_read_outlasts_the_channel(serve):
    seen = queue.Queue()
    server = serve(handler(on_removed=lambda ctx: seen.put((ctx.channel, ctx.channel.remote_address))))
    with dial(server.address) as peer:
        expected = "{}:{}".format(*peer.getsockname())
    channel, in_last_callback = seen.get(timeout=PATIENCE)
    eventually(lambda: server.connections == 0)
    assert in_last_callback == channel.remote_address == expected


def test_an_embedded_channel_can_be_read_after_its_close():
    made = handler(on_read=lambda ctx, data: (ctx.write(data), ctx.fire_read(data)))
    with netreel.EmbeddedChannel(made) as test:
        test.feed(b"one")
        test.channel.write(b"two")
    assert (test.read_output(), test.read_inbound()) == (b"onetwo", [b"one"])
    assert (test.read_output(), test.read_inbound()) == (b"", [])


@pytest.mark.parametrize("dropped", ["here", "on another thread", "in a handler"])
def test_an_embedded_channel_that_is_dropped_is_freed(dropped):
    before, removed = len(os.listdir("/proc/self/fd")), []
    tests = [netreel.EmbeddedChannel(handler(on_removed=removed.append))]
    if dropped == "here":
        tests.clear()
        assert removed
    elif dropped == "on another thread":
        with ThreadPoolExecutor(1) as other:
            other.submit(tests.clear)
    else:
        netreel.EmbeddedChannel(handler(on_active=lambda _: tests.clear())).close()
    netreel.EmbeddedChannel().close()
    assert len(removed) == 1 and len(os.listdir("/proc/self/fd")) <= before

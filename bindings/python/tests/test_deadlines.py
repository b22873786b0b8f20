"""Which calls move the deadline of a shutdown or a drain."""

import contextlib
import queue
import threading

import pytest
from support import ANY_PORT, PATIENCE, dial, handler, receive, script, serving

import netreel
from netreel import _deadline, _functions

MINUTE_NS = 60 * 10**9


@pytest.fixture
def timeouts(monkeypatch):
    """Return the nanoseconds that shutdowns and drains named. The default is too long to wait out."""
    named, shutdown, drain = [], _functions.group_shutdown, _functions.server_drain

    def group_shutdown(group, options):
        named.append(options.timeout_ns)
        shutdown(group, options)

    def server_drain(server, timeout_ns, *rest):
        named.append(timeout_ns)
        drain(server, timeout_ns, *rest)

    monkeypatch.setattr(_functions, "group_shutdown", group_shutdown)
    monkeypatch.setattr(_functions, "server_drain", server_drain)
    return lambda: [each for each in named if each]


@contextlib.contextmanager
def busy_server():
    """Yield a server, a channel of it that is held open, and that channel's peer."""
    channels = queue.Queue()

    def hold(ctx):
        ctx.channel.hold()
        channels.put(ctx.channel)

    server = netreel.listen(ANY_PORT, handler(on_active=hold), workers=netreel.Group())
    with dial(server.address) as peer:
        peer.sendall(b"?")
        yield server, channels.get(timeout=PATIENCE), peer


def test_calls_without_a_timeout_name_none(timeouts):
    with netreel.Group() as group, netreel.listen(ANY_PORT, workers=group) as server:
        server.drain(60)
        group.shutdown(60)
        server.drain()
        group.shutdown()
        group.close()
    assert timeouts() == [MINUTE_NS] * 2


def test_nor_does_the_end_of_an_async_block(timeouts, run_async):
    async def main():
        async with netreel.Group() as group, netreel.listen(ANY_PORT, workers=group) as server:
            server.drain(60)
            group.shutdown(60)

    run_async(main())
    assert timeouts() == [MINUTE_NS] * 2


def test_a_server_takes_the_deadline_of_its_workers_shutdown(timeouts):
    with netreel.listen(ANY_PORT, threads=1) as server:
        server.workers.shutdown(600)
    assert timeouts() == [10 * MINUTE_NS, pytest.approx(10 * MINUTE_NS, abs=MINUTE_NS)]


@pytest.mark.parametrize("begin", [netreel.Server.drain, lambda server, time: server.workers.shutdown(time)])
def test_the_end_of_a_block_waits_past_the_default_for_a_longer_drain(begin, monkeypatch):
    monkeypatch.setattr(_deadline, "_DEFAULT_SECONDS", 0)
    monkeypatch.setattr(_deadline, "_GRACE_SECONDS", 0)
    with busy_server() as (server, channel, peer), server:
        begin(server, 60)
        peer.close()
        threading.Timer(0.1, channel.release).start()
    assert server.connections == 0


@pytest.mark.parametrize("first", [None, 600])
@pytest.mark.parametrize("end", [netreel.Server.drain, lambda server, time: server.workers.shutdown(time)])
def test_a_timeout_of_zero_aborts_at_once(first, end, timeouts):
    with busy_server() as (server, channel, _):
        if first is not None:
            end(server, first)
        end(server, 0).result(PATIENCE)
        assert channel.closed().result(PATIENCE) is not None
    assert timeouts()[-1] == 1


def test_close_gives_up_on_a_stuck_task_at_the_deadline_that_it_brought_forward(monkeypatch):
    monkeypatch.setattr(_deadline, "_GRACE_SECONDS", 0)
    group, entered, gate = netreel.Group(), threading.Event(), threading.Event()
    group.next().call_soon(lambda: (entered.set(), gate.wait(PATIENCE)))
    assert entered.wait(PATIENCE)
    group.shutdown(600)
    with pytest.raises(netreel.TimedOutError):
        group.close(0)
    gate.set()
    group.shutdown().result(PATIENCE)


@pytest.mark.parametrize("api", ["netreel", "netreel.aio"])
def test_the_end_of_the_program_keeps_the_deadline_of_a_shutdown_that_has_begun(api):
    source = f"""
        import asyncio
        netreel._process.EXIT_SECONDS = 0.01
        def reply_late(ctx, _):
            ctx.channel.hold()
            ctx.call_later(0.3, lambda: (ctx.write(b"late"), ctx.channel.release()))
        async def main():
            server = {api}.listen(ANY_PORT, handler(on_read=reply_late))
            print("listening on", server.address, flush=True)
            while not server.workers.metrics().bytes_read:
                await asyncio.sleep(0.001)
            server.workers.shutdown(60)
        asyncio.run(main())
    """
    with serving(script(source)) as (process, address):
        with dial(address) as peer:
            peer.sendall(b"?")
            assert receive(peer) == b"late"
        assert process.wait(PATIENCE) == 0

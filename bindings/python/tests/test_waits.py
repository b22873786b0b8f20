"""Waits that are given up, and waits that could never end."""

import asyncio
import gc
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ANY_PORT, PATIENCE, Echo, dial, eventually, exchange, handler

import netreel
from netreel import aio

OWN_ENDS = {
    "channel": lambda ctx, server: ctx.channel.closed(),
    "server": lambda ctx, server: server.drain(),
    "group": lambda ctx, server: server.workers.shutdown(),
}


class AsyncEcho(netreel.Handler):
    async def on_read(self, ctx, data):
        ctx.write(data)


def in_pooled_handler(action, *stages, callback="on_read"):
    """Return what `action(ctx, server)` returns or raises there."""
    outcomes = queue.Queue()

    def act(ctx, _):
        try:
            outcomes.put(action(ctx, server))
        except Exception as error:
            outcomes.put(error)

    with ThreadPoolExecutor(1) as pool, netreel.Group() as group:
        server = netreel.listen(ANY_PORT, *stages, handler(**{callback: act}), workers=group, executor=pool)
        with dial(server.address) as peer:
            peer.sendall(b"a request, and no PROXY header\r\n")
        return outcomes.get(timeout=PATIENCE)


async def in_async_handler(action, *stages, callback="on_read"):
    outcomes = asyncio.Queue()

    async def act(ctx, _):
        try:
            outcomes.put_nowait(await action(ctx, server))
        except Exception as error:
            outcomes.put_nowait(error)

    server = aio.listen(ANY_PORT, *stages, handler(**{callback: act}))
    with dial(server.address) as peer:
        peer.sendall(b"a request, and no PROXY header\r\n")
    return await outcomes.get()


@pytest.mark.parametrize("wait_for", ["server", "channel", "room"])
def test_waits_that_are_given_up_leave_nothing_and_disturb_nobody(run_async, wait_for):
    async def main():
        server = aio.listen(ANY_PORT, Echo)
        server.pause()
        channel = await aio.connect(server.address)
        channel.write(bytes(16 << 20))
        ask = {"server": server.closed, "channel": channel.closed, "room": channel.drain}[wait_for]
        heard, timed_out = asyncio.Event(), ask()
        ask().add_done_callback(lambda _: heard.set())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(timed_out, 0.001)
        await asyncio.sleep(0)
        given_up = [weakref.ref(timed_out), weakref.ref(ask())]
        del timed_out
        gc.collect()
        assert [each() for each in given_up] == [None, None]
        assert not heard.is_set()
        channel.abort()
        server.close()
        await heard.wait()

    run_async(main())


@pytest.mark.parametrize("end", OWN_ENDS)
def test_a_pooled_handler_cannot_wait_for_an_end_that_waits_for_it(end):
    outcome = in_pooled_handler(lambda *place: OWN_ENDS[end](*place).result(PATIENCE / 2))
    assert isinstance(outcome, netreel.WrongThreadError)


@pytest.mark.parametrize("end", OWN_ENDS)
def test_an_async_handler_cannot_await_an_end_that_waits_for_it(run_async, end):
    assert isinstance(run_async(in_async_handler(OWN_ENDS[end])), netreel.WrongThreadError)


def test_a_task_that_a_handler_started_may_await_the_drain(run_async):
    async def start(_, server):
        return asyncio.ensure_future(server.drain())

    async def main():
        await (await in_async_handler(start))

    run_async(main())


def test_a_handler_may_wait_for_its_own_close_and_for_another_server(run_async):
    def close(ctx, _):
        netreel.listen(ANY_PORT, Echo).drain().result(PATIENCE)
        ctx.close()
        return ctx.channel.closed()

    assert in_pooled_handler(lambda *place: close(*place).result(PATIENCE)) is None
    assert run_async(in_async_handler(close)) is None


@pytest.mark.parametrize("owner", [lambda server: server, lambda server: server.workers])
def test_a_handler_leaves_its_own_servers_or_groups_block_without_waiting(run_async, owner):
    def leave(_, server):
        with owner(server):
            return "left"

    async def leave_async(_, server):
        async with owner(server):
            return "left"

    assert in_pooled_handler(leave) == "left"
    assert run_async(in_async_handler(leave_async)) == "left"


def test_a_handler_may_wait_for_the_close_of_a_channel_that_was_never_active(run_async):
    decoder = netreel.ProxyProtocolDecoder
    pooled = in_pooled_handler(lambda ctx, _: ctx.close().result(PATIENCE / 2), decoder, callback="on_error")
    awaited = run_async(in_async_handler(lambda ctx, _: ctx.close(), decoder, callback="on_error"))
    assert "PROXY" in str(pooled) and "PROXY" in str(awaited)


def test_a_pooled_connect_fails_if_its_channel_closes_before_it_is_active():
    consumes = handler(on_error=lambda *_: None)
    with netreel.listen(ANY_PORT, handler(on_active=lambda ctx: ctx.close())) as server:
        with ThreadPoolExecutor(1) as pool:
            opening = netreel.connect(server.address, netreel.ProxyProtocolDecoder, consumes, executor=pool)
            assert isinstance(opening.exception(PATIENCE), netreel.Error)


def test_the_asyncio_thread_cannot_block_on_what_needs_async_handlers_of_another_loop(run_async):
    async def main():
        async with netreel.Group() as group:
            server = netreel.listen(ANY_PORT, AsyncEcho, workers=group)
            with dial(server.address):
                eventually(lambda: server.connections)
                opening = netreel.connect(server.address, lambda: AsyncEcho(), loop=group)
                for start in (lambda: opening, server.drain, group.shutdown):
                    with pytest.raises(netreel.WrongThreadError):
                        start().result(PATIENCE / 2)

    run_async(main())


def test_the_asyncio_thread_may_block_on_what_needs_only_plain_handlers(run_async):
    async def main():
        with netreel.listen(ANY_PORT, Echo) as server:
            assert exchange(server.address, b"x") == b"x"
            with netreel.connect(server.address, Echo).result() as channel, pytest.raises(TimeoutError):
                channel.closed().result(0.01)

    run_async(main())


def test_an_embedded_loop_cannot_wait_for_itself_in_its_first_turn(logged):
    def wait(loop):
        loop.submit(int).result(PATIENCE / 2)

    with pytest.raises(netreel.WrongThreadError):
        netreel.EmbeddedChannel(handler(on_active=lambda ctx: wait(ctx.channel.loop)))
    group = netreel.Group(embedded=True)
    waited = group.next().submit(wait, group.next())
    with ThreadPoolExecutor(1) as owner:
        owner.submit(group.next().run_once).result()
        owner.submit(group.close).result()
    assert isinstance(waited.exception(0), netreel.WrongThreadError)


@pytest.mark.parametrize("how", ["close", "abort", "group"])
def test_a_pooled_handler_may_wait_for_a_close_that_its_loop_has_yet_to_see(how):
    def close(ctx, _):
        channel, room = ctx.channel, netreel.ChannelGroup()
        room.add(channel)
        stalled, resumed = threading.Event(), threading.Event()
        channel.loop.call_soon(lambda: (stalled.set(), resumed.wait(PATIENCE)))
        stalled.wait(PATIENCE)
        {"close": channel.close, "abort": channel.abort, "group": room.close}[how]()
        try:
            return channel.closed().result(0)
        finally:
            resumed.set()

    assert isinstance(in_pooled_handler(close), TimeoutError)

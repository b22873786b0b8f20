"""netreel inside asyncio and uvloop."""

import asyncio
import contextvars
import socket
import threading

import pytest
from support import ANY_PORT, LINES, Echo, exchange, handler

import netreel
from netreel import aio


class SlowEcho(netreel.Handler):
    async def on_read(self, ctx, line):
        await asyncio.sleep(0.001 if line.startswith(b"0") else 0)
        ctx.write(line)


@pytest.mark.parametrize("threads", [None, 2])
@pytest.mark.parametrize("echo", [Echo, SlowEcho])
def test_replies_keep_their_order_and_outlive_the_peers_end(run_async, echo, threads):
    lines = b"".join(b"%d\n" % (each % 100) for each in range(1000))

    async def main():
        async with aio.listen(ANY_PORT, LINES, echo, threads=threads) as server:
            return await asyncio.gather(
                *(asyncio.to_thread(exchange, server.address, lines) for _ in range(4))
            )

    assert run_async(main()) == [lines] * 4


def test_a_stream_reads_frames_with_async_for(run_async):
    async def main():
        async with (
            aio.listen(ANY_PORT, Echo) as server,
            await aio.open_stream(server.address, netreel.LineDecoder()) as stream,
        ):
            for each in range(5000):
                stream.write(b"%d\n" % each)
                await stream.drain()
            stream.channel.shutdown_output()
            return [int(line) async for line in stream], set(threading.enumerate()) - threads

    threads = set(threading.enumerate())
    assert run_async(main()) == (list(range(5000)), set())


def test_a_stream_raises_the_error_that_ended_it(run_async):
    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(b"whole\ncut")
        async with await aio.open_stream(ours, LINES) as stream:
            assert await stream.read() == b"whole\n"
            await stream.read()

    with pytest.raises(netreel.FrameTruncatedError):
        run_async(main())


def test_an_awaiting_handler_pushes_back_on_its_own_peer_only(run_async):
    async def main():
        go_on = asyncio.Event()

        async def on_read(ctx, line):
            if line != b"free\n":
                await go_on.wait()
            ctx.write(line[-5:])

        async with (
            aio.listen(ANY_PORT, LINES, handler(on_read=on_read)) as server,
            await aio.open_stream(server.address, LINES) as stream,
        ):
            for _ in range(30_000):
                stream.write(b"x" * 999 + b"\n")
            assert await asyncio.to_thread(exchange, server.address, b"free\n") == b"free\n"
            assert not stream.channel.is_writable
            assert aio.current_group().metrics().bytes_read < 2 << 20
            go_on.set()
            await stream.drain()
            stream.channel.shutdown_output()
            assert len([line async for line in stream]) == 30_000

    run_async(main())


def test_a_handler_can_await_room_and_its_own_close(run_async):
    async def main():
        closed = asyncio.get_running_loop().create_future()

        async def on_active(ctx):
            for _ in range(100):
                ctx.write(bytes(1 << 20))
                await ctx.drain()
            closed.set_result(await ctx.close())

        async with aio.listen(ANY_PORT, handler(on_active=on_active)) as server:
            async with await aio.open_stream(server.address) as stream:
                assert sum([len(each) async for each in stream]) == 100 << 20
            assert await closed is None

    run_async(main())


def test_a_chain_may_mix_plain_and_async_handlers_with_timeouts_and_context(run_async):
    user = contextvars.ContextVar("user")

    class Last(netreel.Handler):
        async def on_read(self, ctx, word):
            user.set(user.get(word))
            async with asyncio.timeout(0):
                await asyncio.sleep(word == "slow")

        async def on_error(self, ctx, error):
            await asyncio.sleep(0)
            ctx.write(f"{user.get()}:{type(error).__name__};".encode())

    async def main():
        words = handler(on_read=lambda ctx, line: [ctx.fire_read(each) for each in line.decode().split()])
        async with aio.listen(ANY_PORT, LINES, words, Last) as server:
            return [await asyncio.to_thread(exchange, server.address, each) for each in (b"a slow\n", b"b\n")]

    assert run_async(main()) == [b"a:TimeoutError;" * 2, b"b:TimeoutError;"]


def test_an_async_handler_can_join_a_live_channel(run_async):
    async def main():
        login = handler(
            on_read=lambda ctx, _: (ctx.write(b"hi\n"), ctx.channel.replace(ctx.handler, SlowEcho))
        )
        async with aio.listen(ANY_PORT, LINES, login) as server:
            return await asyncio.to_thread(exchange, server.address, b"me\n0\n1\n")

    assert run_async(main()) == b"hi\n0\n1\n"


def test_the_end_of_the_asyncio_loop_ends_busy_channels_in_order(run_async):
    seen = []

    async def main():
        entered = asyncio.Event()

        async def on_read(ctx, _):
            entered.set()
            try:
                await asyncio.sleep(1000)
            finally:
                seen.append("cancelled")

        async def on_removed(ctx):
            await asyncio.sleep(0)
            seen.append("removed")

        server = aio.listen(ANY_PORT, LINES, handler(on_read=on_read, on_removed=on_removed))
        (await aio.connect(server.address)).write(b"a\nb\n")
        await entered.wait()
        return aio.current_group()

    assert run_async(main()).metrics().channels == 0
    assert seen == ["cancelled", "removed"]


def test_blocking_on_the_asyncio_thread_is_an_error_and_a_connect_can_be_cancelled(run_async):
    async def main():
        async with aio.listen(ANY_PORT, Echo) as server:
            opening = aio.connect(server.address)
            for blocking in (opening.result, server.serve_forever):
                with pytest.raises(netreel.WrongThreadError):
                    blocking()
            assert opening.cancel()
            while aio.current_group().metrics().channels:
                await asyncio.sleep(0)

    run_async(main())


def test_an_async_handler_outside_asyncio_is_refused():
    with pytest.raises(TypeError, match=r"netreel\.aio"):
        netreel.listen(ANY_PORT, SlowEcho)


@pytest.mark.parametrize("waits_for", ["nothing", "a turn", "a shared future"])
def test_a_callback_runs_as_its_channels_task_whether_or_not_it_suspends(run_async, waits_for):
    count = contextvars.ContextVar("count", default=0)
    tasks = set()

    async def main():
        shared = [asyncio.Future()]

        async def on_read(ctx, line):
            count.set(count.get() + 1)
            tasks.add((ctx, asyncio.current_task()))
            ctx.write(b"<")
            if waits_for != "nothing":
                await (asyncio.sleep(0) if waits_for == "a turn" else shared[0])
            tasks.add((ctx, asyncio.current_task()))
            ctx.write(b"%d>\n" % count.get())

        async with aio.listen(ANY_PORT, LINES, handler(on_read=on_read)) as server:
            streams = [await aio.open_stream(server.address, LINES) for _ in range(3)]
            for expected in (1, 3, 5):
                shared[0] = asyncio.Future()
                asyncio.get_running_loop().call_later(0.005, shared[0].set_result, None)
                for stream in streams:
                    stream.write(b"\n\n")
                await shared[0]
                for stream in streams:
                    assert [await stream.read() for _ in range(2)] == [
                        b"<%d>\n" % (expected + n) for n in (0, 1)
                    ]
            for stream in streams:
                await stream.close()
        while not all(task.done() for _, task in tasks):
            await asyncio.sleep(0)

    run_async(main())
    assert len(tasks) == len({task for _, task in tasks}) == 3


@pytest.mark.parametrize("seconds", [0, 0.002])
def test_a_timeout_reaches_a_callback_that_began_inside_its_batch(run_async, seconds):
    async def on_read(ctx, _):
        try:
            async with asyncio.timeout(seconds):
                await asyncio.Future()
        except TimeoutError:
            ctx.write(b"late\n")

    async def main():
        async with (
            aio.listen(ANY_PORT, LINES, handler(on_read=on_read)) as server,
            await aio.open_stream(server.address, LINES) as stream,
        ):
            for _ in range(5):
                stream.write(b"\n")
                assert await stream.read() == b"late\n"

    run_async(main())


def test_an_async_handlers_close_and_pause_apply_from_the_next_frame(run_async):
    seen = []

    async def on_read(ctx, line):
        seen.append(line)
        ctx.write(line)
        if line == b"pause\n":
            ctx.channel.pause()
            ctx.call_later(0.002, lambda: (seen.append("resumed"), ctx.channel.resume()))
        elif line == b"quit\n":
            ctx.close()

    async def main():
        async with (
            aio.listen(ANY_PORT, LINES, handler(on_read=on_read)) as server,
            await aio.open_stream(server.address, LINES) as stream,
        ):
            stream.write(b"a\n")
            await stream.read()
            stream.write(b"pause\nquit\nb\n")
            return [line async for line in stream]

    assert run_async(main()) == [b"pause\n", b"quit\n"]
    assert seen == [b"a\n", b"pause\n", "resumed", b"quit\n"]


@pytest.mark.parametrize("listen", [netreel.listen, aio.listen])
def test_serve_forever_refuses_to_block_the_thread_that_async_handlers_need(run_async, listen):
    async def main():
        async with listen(ANY_PORT, SlowEcho) as server:
            with pytest.raises(netreel.WrongThreadError, match=r"await server\.closed"):
                server.serve_forever()

    run_async(main())


def test_a_stream_whose_handler_cannot_be_set_up_does_not_open(run_async):
    async def main():
        async with aio.listen(ANY_PORT, Echo) as server:
            with pytest.raises(ZeroDivisionError):
                await aio.open_stream(server.address, handler(on_added=lambda _: 1 / 0))

    run_async(main())

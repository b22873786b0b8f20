"""Gathering writes must not show: a handler sees what it would if each write went straight to the library."""

import asyncio
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ANY_PORT, LINES, Echo, dial, eventually, handler, receive

import netreel
from netreel import ChannelOptions, ClosedError, EmbeddedChannel, LengthPrepender, _dispatch, _link

BARE_LINES = netreel.LineDecoder()
ONE_BYTE = LengthPrepender(width=1)


@pytest.mark.parametrize(
    ("prependers", "fits", "refused"),
    [
        ([ONE_BYTE], 255, 256),
        ([LengthPrepender(width=1, adjustment=5)], 250, 251),
        ([LengthPrepender(adjustment=-2)], 2, 1),
        ([ONE_BYTE, LengthPrepender(width=8), netreel.VarintPrepender()], 245, 246),
    ],
)
@pytest.mark.parametrize("added_later", [False, True])
def test_a_write_that_a_prepender_refuses_raises_at_the_call(prependers, fits, refused, added_later):
    def on_read(ctx, _):
        ctx.write(b"a" * fits)
        with pytest.raises(netreel.Error, match="length"):
            ctx.write(b"b" * refused)

    with EmbeddedChannel(*([] if added_later else prependers), handler(on_read=on_read)) as test:
        if added_later:
            test.channel.add_first(*prependers)
        test.feed(b"go")
        assert test.read_output().endswith(b"a" * fits) and test.channel.is_open


def test_a_removed_handler_hears_of_a_later_prependers_refusal():
    kept = []

    def on_read(_, data):
        with pytest.raises(netreel.FrameTooLongError):
            kept[0].write(data)

    with EmbeddedChannel(handler(on_active=kept.append), handler(on_read=on_read)) as test:
        test.channel.replace(kept[0].handler, ONE_BYTE)
        test.feed(b"x" * 256)


@pytest.mark.parametrize("awaits", [False, True])
def test_no_reply_follows_one_that_a_prepender_refused(run_async, awaits, logged):
    async def echo(ctx, line):
        ctx.write(line)

    async def main():
        stages = ONE_BYTE, BARE_LINES, handler(on_read=echo) if awaits else Echo
        async with netreel.aio.listen(ANY_PORT, *stages) as server:
            with dial(server.address) as peer:
                # The first run of an `async def` handler may have to wait for its task.
                peer.sendall(b"a\n")
                await asyncio.to_thread(receive, peer, 2)
                peer.sendall(b"b\n" + b"x" * 300 + b"\nc\n")
                return await asyncio.to_thread(receive, peer)

    assert run_async(main()) == b"\1b"
    assert [type(each) for each in logged()] == [netreel.FrameTooLongError]


def test_writes_that_fit_a_prepender_are_gathered(monkeypatch):
    monkeypatch.delattr(_link, "_write")
    with EmbeddedChannel(ONE_BYTE, BARE_LINES, Echo) as test:
        test.feed(b"ab\n" * 100)
        assert test.read_output() == b"\2ab" * 100


def test_a_loop_of_empty_messages_is_refused_at_the_limit():
    def on_read(ctx, _):
        with pytest.raises(netreel.Error, match="max_queued_bytes"):
            for _ in range(1000):
                ctx.write(b"")

    options = ChannelOptions(max_queued_bytes=1000)
    with EmbeddedChannel(LengthPrepender(), handler(on_read=on_read), options=options) as test:
        test.set_blocked(True)
        test.feed(b"go")


def converse(seed, gathers):
    """Play a random script, and return all that the handler and the peer saw."""
    script, peer, seen = random.Random(seed), random.Random(-seed), []
    prependers = script.choice([[], [], [ONE_BYTE], [LengthPrepender()], [netreel.VarintPrepender()]])

    def on_read(ctx, frame):
        seen.append(frame)
        if not gathers:
            _link.apply_replies(_link.local.turn)
        for _ in range(script.randrange(4)):
            size = script.choice([0, 1, 1, 1, 30, 30, 30, 250, 260, 700])
            try:
                ctx.write(script.randbytes(size))
            except netreel.Error as error:
                seen.append(type(error))
            if (chance := script.random()) < 0.01:
                ctx.channel.pause()
            elif chance < 0.02:
                seen.append(ctx.channel.is_writable)
            elif chance < 0.025:
                ctx.channel.replace(scripted, scripted)
            elif chance < 0.027 and not prependers:
                prependers.append(ONE_BYTE)
                ctx.channel.add_first(ONE_BYTE)
            elif chance < 0.028:
                ctx.close()

    scripted = handler(on_read=on_read, on_writability_changed=lambda _, writable: seen.append(writable))
    options = ChannelOptions(high_water_bytes=script.choice([40, 600, 5000]))
    with EmbeddedChannel(*prependers, LINES, scripted, options=options) as test:
        for burst in range(12):
            test.channel.resume()
            test.set_blocked(peer.random() < 0.4)
            if test.channel.is_open:
                test.feed(b"".join(b"%d.%d\n" % (burst, each) for each in range(peer.randrange(1, 40))))
            seen.append(test.read_output())
    return seen


def test_random_handlers_see_the_same_whether_or_not_writes_are_gathered():
    for seed in range(100):
        assert converse(seed, gathers=True) == converse(seed, gathers=False), seed


@pytest.mark.parametrize("act", ["write", "close"])
def test_what_a_nested_turn_did_to_another_channel_precedes_that_channels_run(act):
    channels, read = [], []

    def meddle(_, data):
        if data == b"act":
            (other,) = (each for each in channels if each is not read[0])
            other.write(b"first,") if act == "write" else other.close()

    def on_read(ctx, _):
        read.append(ctx.channel)
        if len(read) == 1:
            with EmbeddedChannel(handler(on_read=meddle)) as inner:
                inner.feed(b"act")
                inner.feed(b"rest")
        else:
            ctx.write(b"second")

    with netreel.Group(embedded=True) as group:
        stage = handler(on_active=lambda ctx: channels.append(ctx.channel), on_read=on_read)
        server, loop = netreel.listen(ANY_PORT, stage, workers=group), group.next()
        with dial(server.address) as one, dial(server.address) as two:
            eventually(lambda: (loop.run_once(0), len(channels) == 2)[1])
            one.sendall(b"x")
            two.sendall(b"x")
            one.shutdown(socket.SHUT_WR)
            two.shutdown(socket.SHUT_WR)
            eventually(lambda: (loop.run_once(0), not any(each.is_open for each in channels))[1])
            expected = (b"first,second", 2) if act == "write" else (b"", 1)
            assert (receive(one) + receive(two), len(read)) == expected


def test_further_room_does_not_carry_a_run_past_another_threads_change(monkeypatch):
    write_past_room, seen = _link.Link._write_past_room, []

    def change_first(link, *rest):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(link.channel.replace, Echo, handler(on_read=lambda _, line: seen.append(line)))
        write_past_room(link, *rest)

    monkeypatch.setattr(_link.Link, "_write_past_room", change_first)
    with EmbeddedChannel(LINES, Echo, options=ChannelOptions(high_water_bytes=10)) as test:
        test.feed(b"more than the room\na\nb\n")
        assert seen == [b"a\n", b"b\n"]


def test_catching_up_does_not_carry_a_run_past_another_threads_change(monkeypatch):
    catch_up = _dispatch.gather_once_caught_up
    shout = handler(on_read=lambda ctx, line: ctx.write(line.upper()))

    def change_first(link, room):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(link.channel.replace, Echo, shout)
        return catch_up(link, room)

    with EmbeddedChannel(LINES, Echo) as test:
        monkeypatch.setattr(_dispatch, "gather_once_caught_up", change_first)
        _link.local.turn.disturbed = True
        test.feed(b"a\nb\n")
        assert test.read_output() == b"A\nB\n"


def test_a_write_in_a_run_after_the_outputs_end_is_refused():
    refusals = []

    def on_read(ctx, data):
        with pytest.raises(ClosedError) as refusal:
            ctx.write(data)
        refusals.append(refusal.type)

    with EmbeddedChannel(handler(on_read=on_read)) as test:
        test.channel.shutdown_output()
        test.advance(0)
        test.feed(b"a")
        test.feed(b"b")
        assert refusals == [ClosedError, ClosedError]

"""Waits that are given up, and waits that could never end."""

import asyncio
import gc
import weakref

import pytest
from support import ANY_PORT, Echo

from netreel import aio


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

import asyncio
import threading

import pytest

import evermask
from tests.drawing import tinted
from tests.service.following import given, stored, upload


def test_calls_run_together_while_the_event_loop_goes_on(server):
    pictures, released = [tinted("red", seed) for seed in range(2)], threading.Event()
    server.encoder.stock.blocks[0].norm1.register_forward_pre_hook(lambda *_: released.wait(60) and None)

    async def main():
        async with evermask.AsyncClient(server.url) as client:
            replies = asyncio.gather(*(client.segment(picture, [[80, 60]]) for picture in pictures))
            with pytest.raises(evermask.NotFound, match="no module"):
                await client.module("absent")
            assert not replies.done()
            released.set()
            return await replies

    found = [reply.masks for reply in asyncio.run(main())]
    assert found == [server.client.segment(picture, [[80, 60]]).masks for picture in pictures]


def test_a_track_is_read_and_corrected_and_a_cancelled_read_loses_no_frame(server):
    video = upload(server.client, 3)

    async def main():
        async with evermask.AsyncClient(server.url) as client:
            async with await client.track(video, [given(1, 0)], engine="sam") as session:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(aiter(session)), 0.001)
                first = [frame async for frame in session]
                await session.prompt(**given(1, 1))
                again = [frame async for frame in session]
            return first, again, [frame async for frame in await client.masks(session.track)]

    first, again, kept = asyncio.run(main())
    assert [frame.frame for frame in first + again] == [0, 1, 2, 1, 2]
    assert stored(kept) == stored(first[:1] + again)

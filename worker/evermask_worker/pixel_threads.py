"""Decoding pictures and drawing masks, off the event loop so that other requests are answered meanwhile."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
_THREADS = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "evermask-pixels")
"""Few, because each may hold a full-size picture or mask."""


async def off_loop(function: Callable[..., Result], *arguments: object) -> Result:
    return await asyncio.wrap_future(_THREADS.submit(function, *arguments))

"""How soon each limit refuses, on a server that the kernel lets grow by no more than `ROOM`."""

import resource
import sys
import time
from contextlib import ExitStack

import httpx

from bench.excess import EXCESSES, png, video
from bench.tiny_server import forget_peak, megabytes, tiny_server

ROOM = 512e6


def main(*names):
    with tiny_server() as (url, process), httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        http.post("/images", files={"image": png((16, 16))}).raise_for_status()
        http.post("/videos", content=video((16, 16))).raise_for_status()
        cap = int(megabytes(process, "VmData") * 1e6 + ROOM)
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
        print("| Past the limit | Refused in, ms | Peak memory rose by, MB |\n|---|---|---|")
        for name in names or EXCESSES:
            with ExitStack() as stack:
                send = EXCESSES[name].prepare(http, stack)
                forget_peak(process)
                before, began = megabytes(process, "VmRSS"), time.perf_counter()
                refusal = send()
                took = time.perf_counter() - began
                assert EXCESSES[name].cause in refusal, refusal
                print(f"| {name} | {1000 * took:.0f} | {megabytes(process, 'VmHWM') - before:z.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

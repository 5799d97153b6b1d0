"""Label Studio's brush RLE: the runs of a picture's RGBA bytes, row by row, packed as bits.

The head is the count of bytes (32 bits), a value's width less one (5), and four widths of lengths less one (4 each).
A run is whether it repeats a value (1), which width its length has (2), that length less one, and its values.
"""

import numpy as np

from evermask import masks
from evermask.errors import InvalidInput

LONGEST = 2**16


def encode(mask: masks.Pixels) -> list[int]:
    bits = [f"{4 * mask.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"]
    for index, run in enumerate((4 * masks.row_runs(mask)).tolist()):
        lengths = (min(LONGEST, run - start) for start in range(0, run, LONGEST))
        bits += [f"111{length - 1:016b}{255 * (index % 2):08b}" for length in lengths]
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tolist()


def decode(rle: list[int], shape: tuple[int, int]) -> masks.Pixels:
    """Where the brush is at least half as opaque as it gets."""
    bits, at = (np.unpackbits(np.array(rle, np.uint8)) + ord("0")).tobytes(), 0

    def read(width: int) -> int:
        nonlocal at
        if (at := at + width) > len(bits):
            raise InvalidInput("One of its brush masks is cut short.")
        return int(bits[at - width : at], 2)

    left, depth, widths = read(32), read(5) + 1, [read(4) + 1 for _ in range(4)]
    if left != 4 * shape[0] * shape[1] or depth > 8:
        raise InvalidInput(f"One of its brush masks is not for a picture of {shape[1]}×{shape[0]}.")
    rgba = bytearray()
    while len(rgba) < left:
        repeats, length = read(1), read(widths[read(2)]) + 1
        rgba += bytes([read(depth)]) * length if repeats else bytes(read(depth) for _ in range(length))
    alpha = np.frombuffer(rgba, np.uint8)[3:left:4].reshape(shape)
    painted: masks.Pixels = alpha > alpha.max() // 2
    return painted

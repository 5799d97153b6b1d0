"""For each limit in docs/limits.md, a request that is just past it. Tests send them too."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection

import av
import httpx
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from evermask import limits

START = json.dumps({"type": "start"})


@dataclass(frozen=True)
class Excess:
    cause: str
    """What the refusal must say."""
    prepare: Callable[[httpx.Client, ExitStack], Callable[[], str]]
    """Gives what sends it, and returns the refusal."""


def png(size, depth=1):
    """All black, and small on disk however large."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = zlib.compress(bytes((1 + -(-size[0] * depth // 8)) * size[1]), 1)
    parts = b"IHDR" + struct.pack(">II5B", *size, depth, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def zipped(files, stated_size=None):
    """With `stated_size`, the zip says that each file unpacks to that."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
            archive.filelist[-1].file_size = stated_size or len(data)
    return file.getvalue()


def video(size, frames=1):
    """One black frame, over and over."""
    with av.open(file := io.BytesIO(), "w", "mov") as container:
        stream = container.add_stream("png", 25)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *size, "gray"
        [first] = stream.encode(av.VideoFrame(*size, "gray")) + stream.encode()
        data, unit = bytes(first), first.time_base
        for index in range(frames):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, unit, index, index
            container.mux(packet)
    return file.getvalue()


def refusal(reply):
    assert 400 <= reply.status_code < 500, reply.text
    return reply.json()["detail"]


def post(path, make):
    def prepare(http, _):
        request = http.build_request("POST", path, **make(http))
        request.read()
        return lambda: refusal(http.send(request))

    return prepare


def announced(path, size, kind="multipart/form-data; boundary=b"):
    """Only the headers are sent, so a server that waited for the body would never answer."""

    def prepare(http, stack):
        connection = stack.enter_context(closing(HTTPConnection(http.base_url.host, http.base_url.port, timeout=30)))

        def send():
            connection.request("POST", path, headers={"Content-Length": size + 1, "Content-Type": kind})
            with connection.getresponse() as reply:
                return json.load(reply)["detail"]

        return send

    return prepare


def picture(size, **fields):
    form = {name: json.dumps(value) for name, value in (fields or {"points": [[0, 0]]}).items()}
    return post("/segment", lambda _: {"files": {"image": png(size)}, "data": form})


def dataset(make, stated_size=None):
    return post("/trainings", lambda _: {"files": {"dataset": zipped(make(), stated_size)}, "data": {"name": "a"}})


def upload(make):
    return post("/videos", lambda _: {"content": make()})


def track(prompts):
    def make(http):
        return {"json": {"video": http.post("/videos", content=video((16, 16))).json()["id"], "prompts": prompts}}

    return post("/tracks", make)


def socket(http, stack):
    return stack.enter_context(connect(f"ws://{http.base_url.netloc.decode()}/track", proxy=None, compression=None))


def answer(connection, message):
    """The first problem that comes, or why the connection closed.

    A number is a length to announce. With the body on its way, a reset could overtake the server's closing frame.
    """
    try:
        if isinstance(message, int):
            connection.socket.sendall(b"\x82\xff" + message.to_bytes(8) + bytes(4))
        else:
            connection.send(message)
        while "problem" not in (reply := json.loads(connection.recv(30))):
            pass
        return reply["problem"]["detail"]
    except ConnectionClosedError as error:
        return str(error)


def live(make):
    def prepare(http, stack):
        connection, message = socket(http, stack), make()
        connection.send(START)
        connection.recv(30)
        return lambda: answer(connection, message)

    return prepare


def one_connection_more(http, stack):
    for _ in range(limits.CONNECTIONS):
        socket(http, stack)
    return lambda: json.loads(socket(http, stack).recv(30))["problem"]["detail"]


def coco(objects):
    annotations = [{"image_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]}] * objects
    return {"a.png": png((16, 16)), "a.json": json.dumps({"images": [IMAGE], "annotations": annotations})}


def nested_entities():
    levels = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    return {"annotations.xml": f'<!DOCTYPE a [<!ENTITY e0 "text">{levels}]><a>&e10;</a>'}


def pairs(count):
    return {f"{folder}/{index}.png": b"" for index in range(count) for folder in ("images", "masks")}


def examples(_):
    return {"files": [("examples", png((16, 16)))] * (limits.EXAMPLES + 1)}


def module(_):
    return {"files": {"file": bytes(limits.MODULE_BYTES + 1)}, "data": {"name": "a"}}


IMAGE, SMALL, CLICK = {"id": 1, "file_name": "a.png"}, (16, 16), {"points": [[1, 1]]}
EXCESSES = {
    "A request about a picture": Excess("over 300 MiB", announced("/segment", limits.REQUEST_BYTES)),
    "The same as JSON": Excess("over 128 MiB", announced("/segment", limits.TEXT_BYTES, "application/json")),
    "Values in JSON": Excess("2,000,000 values", post("/segment", lambda _: {"json": [0] * (limits.JSON_VALUES + 2)})),
    "121 megapixels in a small file": Excess("120 megapixels", picture((11_000, 11_000))),
    "A picture's side": Excess("65535 pixels a side", picture((limits.PICTURE_SIDE + 1, 1))),
    "Points": Excess("at most 256", picture(SMALL, points=[[1, 1]] * (limits.POINTS + 1))),
    "Objects": Excess("at most 256", picture(SMALL, objects=[CLICK] * (limits.OBJECTS + 1))),
    "A module file": Excess("at most 8 MiB", post("/modules", module)),
    "Examples": Excess("at most 300", post("/modules/none/examples", examples)),
    "Examples' bytes": Excess("over 4096 MiB", announced("/modules", limits.MODULE_REQUEST_BYTES)),
    "A dataset's upload": Excess("over 16384 MiB", announced("/trainings", limits.DATASET_BYTES)),
    "A dataset unpacked": Excess("16 GiB", dataset(lambda: pairs(3), 3 * 2**30)),
    "A picture in a zip": Excess("over 256 MiB", dataset(lambda: pairs(4), limits.PICTURE_BYTES + 1)),
    "A document in a zip": Excess("over 256 MiB", dataset(lambda: coco(1), limits.ANNOTATION_BYTES + 1)),
    "Entities in XML": Excess("not valid XML", dataset(nested_entities)),
    "Files in a zip": Excess("100,000 files", dataset(lambda: {str(n): b"" for n in range(limits.DATASET_FILES + 1)})),
    "A dataset's pictures": Excess("20,000 pictures", dataset(lambda: pairs(limits.DATASET_PICTURES + 1))),
    "A picture's labels": Excess("10,000 objects", dataset(lambda: coco(limits.DATASET_OBJECTS + 1))),
    "A huge mask for a small picture": Excess(
        "8000×8000", dataset(lambda: {"a.png": png(SMALL), "a_mask.png": png((8000, 8000))})
    ),
    "A path that leaves a dataset": Excess("leaves the zip's", dataset(lambda: pairs(4) | {"../a.sh": b""})),
    "A path that leaves a video": Excess("leaves the zip's", upload(lambda: zipped({"/a/0.png": png(SMALL)}))),
    "A video's upload": Excess("over 65536 MiB", announced("/videos", limits.VIDEO_BYTES, "video/mp4")),
    "A video's frames": Excess("2,000,000 frames", upload(lambda: video((2, 2), limits.VIDEO_FRAMES + 1))),
    "A frame in a video": Excess("40 megapixels", upload(lambda: video((6400, 6400)))),
    "A frame in a zip": Excess("40 megapixels", upload(lambda: zipped({"0.png": png((8000, 8000))}))),
    "A live frame": Excess("40 megapixels", live(lambda: png((8000, 8000)))),
    "A track's objects": Excess("64 objects", track([CLICK | {"object": 1 + n} for n in range(65)])),
    "A track's edits": Excess("at most 10000", track([CLICK] * (limits.TRACK_EDITS + 1))),
    "A websocket message": Excess("1009", live(lambda: limits.MESSAGE_BYTES + 1)),
    "Websocket connections": Excess("32 tracking connections", one_connection_more),
}

"""The frames of a video file, or of a zip or folder of pictures: upright, numbered from 0, and in any order."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from PIL import Image

from evermask import limits
from evermask.datasets.files import File, frames_in
from evermask.errors import EvermaskError, InvalidInput, TooLarge
from evermask_registry.videos import Contents
from evermask_worker.picture import displayed

Source = Path | IO[bytes]
FORMATS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,gif,ivf,yuv4mpegpipe,h264,hevc,dv"
"""Listed, because FFmpeg also takes playlists, and would then open the files and addresses that they name."""
SLACK = 0.25
"""Seconds by which a whole file may fall short of the length that it states, beyond one frame."""
HELD_BYTES = 64 * limits.MIB
"""Of frames just decoded. Going backward, they spare most of the runs from a keyframe."""


@dataclass(frozen=True)
class Survey:
    size: tuple[int, int]
    contents: Contents
    damage: str | None = None


def survey(source: Source) -> Survey:
    """Decode all of it once. Headers and packets both miscount frames."""
    if _is_pictures(source):
        return _survey_pictures(source)
    with _container(source) as (container, stream):
        _check_length(stream.frames)  # 0 if the header does not say
        reading, size, ticks, timestamps, keyframes = _Reading(container, stream), None, [], [], []
        for index, frame in enumerate(reading):
            _check_length(index + 1)
            size = size or _upright(frame).size
            ticks.append(frame.pts)
            timestamps.append(index / float(stream.guessed_rate or 25) if frame.time is None else frame.time)
            keyframes += [index] * frame.key_frame
        if size is None:
            raise InvalidInput(  # some codecs give no size for frames past `max_pixels`
                "No frame of the video can be decoded: it is cut short or damaged, or its frames are over "
                f"{limits.VIDEO_PIXELS // 10**6} megapixels. Copy it again, or shrink it."
            )
        uses = Counter(ticks)
        entries = [(index, tick) for index in keyframes if (tick := ticks[index]) is not None and uses[tick] == 1]
        contents = Contents(timestamps=timestamps, keyframes=entries)
        damage = f"The video is cut short or damaged: only {len(ticks)} frames can be read. Copy it again."
        return Survey(size, contents, damage if reading.is_damaged() else None)


class Footage:
    """For one thread at a time."""

    def __init__(self, source: Source, contents: Contents) -> None:
        self.source, self.contents = source, contents
        self._open = ExitStack()
        self._files: list[File] = []
        self._frames: Iterator[VideoFrame] | None = None
        self._held: deque[VideoFrame] = deque()
        self._next = 0

    def image(self, index: int) -> Image.Image:
        """In RGB. A huge JPEG comes back reduced, and a video's frames may change size."""
        return displayed(self._file(index))[0] if self.contents.names else _upright(self._frame(index))

    def close(self) -> None:
        self._open.close()

    def _file(self, index: int) -> bytes:
        self._files = self._files or self._open.enter_context(frames_in(self.source, is_stored=True))
        return self._files[index].read()

    def _frame(self, index: int) -> VideoFrame:
        count = bisect_right(self.contents.keyframes, index, key=itemgetter(0))
        keyframes = self.contents.keyframes[max(0, count - 3) : count]
        if (
            not self._frames
            or index < self._next - len(self._held)
            or (keyframes and keyframes[-1][0] > self._next + 16)
        ):
            # Some containers seek past the place that was asked for. Then an earlier one may do, and the start does.
            any(self._go_to(*keyframe) for keyframe in (*keyframes[::-1], (0, 0)))
        assert self._frames
        while self._next <= index:
            if (frame := next(self._frames, None)) is None:
                raise InvalidInput(f"Frame {index} of the video cannot be read any more. Upload it again.")
            self._hold(frame)
        return self._held[index - self._next]

    def _go_to(self, keyframe: int, tick: int) -> bool:
        self.close()
        container, stream = self._open.enter_context(_container(self.source))
        self._frames, self._next = iter(_Reading(container, stream)), keyframe
        self._held.clear()
        if keyframe:
            try:
                container.seek(tick, stream=stream)
            except av.FFmpegError:
                return False
            frame = next((frame for frame in self._frames if frame.pts is None or frame.pts >= tick), None)
            if frame is None or frame.pts != tick or not frame.key_frame:
                return False
            self._hold(frame)
        return True

    def _hold(self, frame: VideoFrame) -> None:
        self._held.append(frame)
        self._next += 1
        while len(self._held) > max(2, min(64, HELD_BYTES // (2 * frame.width * frame.height))):
            self._held.popleft()


class _Reading:
    """Every frame that can be decoded, and afterwards whether any could not."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.container, self.stream = container, stream
        self.broken, self.end = False, 0.0

    def __iter__(self) -> Iterator[VideoFrame]:
        begun = False
        for packet in self._packets():
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.broken |= begun  # a recording may well start between keyframes
                continue
            begun |= bool(frames)
            yield from frames

    def is_damaged(self) -> bool:
        """Matroska's length counts from zero and that of others from the first timestamp, so take the shorter."""
        guessed = self.container.duration_estimation_method == "bitrate"
        stated = 0 if guessed else (self.container.duration or 0) / av.time_base
        begins = min(0, self.container.start_time or 0) / av.time_base
        return self.broken or self.end < begins + stated - SLACK - 1 / float(self.stream.average_rate or 1)

    def _packets(self) -> "Iterator[av.Packet[av.stream.Stream] | None]":
        try:
            for packet in self.container.demux():
                if (tick := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                    self.end = max(self.end, float((tick + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index == self.stream.index and packet.size:
                    self.broken |= packet.is_corrupt
                    if not packet.is_corrupt:
                        yield packet
        except av.FFmpegError:
            self.broken = True
        yield None


@contextmanager
def _container(source: Source) -> Iterator[tuple[InputContainer, VideoStream]]:
    options = {"format_whitelist": FORMATS, "protocol_whitelist": "file", "max_pixels": str(limits.VIDEO_PIXELS)}
    try:
        container = av.open(
            str(source.absolute()) if isinstance(source, Path) else _rewound(source), "r", options=options
        )
    except av.FFmpegError as error:
        raise InvalidInput(
            "The file is not a video, or is cut short. Send MP4, MOV, WebM, MKV, AVI or the like, or a zip of frames."
        ) from error
    with container:
        streams = (s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic)
        stream = next((stream for stream in streams if stream.cctx), None)
        if stream is None:
            raise InvalidInput("The file is not a video: it has no pictures that can be decoded.")
        _check_size(stream.cctx.width, stream.cctx.height)
        stream.cctx.options, stream.cctx.thread_type = {"max_pixels": options["max_pixels"]}, "AUTO"
        yield container, stream


def _upright(frame: VideoFrame) -> Image.Image:
    """The display matrix sends (x, y) to (a x + c y, b x + d y). A front camera's also mirrors."""
    pixels = frame.to_ndarray(format="rgb24")
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Image.fromarray(pixels)


def _is_pictures(source: Source) -> bool:
    if not isinstance(source, Path):
        return _rewound(source).read(2) == b"PK"
    if source.is_dir():
        return True
    with source.open("rb") as file:
        return _is_pictures(file)


def _rewound(file: IO[bytes]) -> IO[bytes]:
    file.seek(0)
    return file


def _survey_pictures(source: Source) -> Survey:
    size = None
    with frames_in(source) as files:
        for file in files:
            try:
                _, own = displayed(file.read(), limits.VIDEO_PIXELS)
            except EvermaskError as error:
                raise type(error)(f"{file.path}: {error}") from error
            if own != (size := size or own):
                raise InvalidInput(
                    f"{file.path} is {own[0]}×{own[1]}, but {files[0].path} is {size[0]}×{size[1]}. "
                    "A video's frames have one size."
                )
    assert size
    return Survey(size, Contents(names=[file.path.name for file in files]))


def _check_length(frames: int) -> None:
    if frames > limits.VIDEO_FRAMES:
        raise TooLarge(f"The video has over {limits.VIDEO_FRAMES:,} frames. Cut it into parts.")


def _check_size(width: int, height: int) -> None:
    if width * height > limits.VIDEO_PIXELS:
        raise TooLarge(f"The frames are {width}×{height}. The limit is {limits.VIDEO_PIXELS // 10**6} megapixels.")

"""The client's calls for videos and tracks."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from evermask.datasets.files import as_path, frames_in, packed
from evermask.errors import InvalidInput
from evermask.session import Session
from evermask.tracking import (
    CREDIT,
    Edit,
    EditList,
    FrameMasks,
    MaskPage,
    TrackInfo,
    TrackList,
    TrackPrompt,
    VideoInfo,
    VideoList,
)
from evermask.transport import Transport, as_json, id_of, id_path, prompt_fields

Prompts = Iterable[TrackPrompt | Mapping[str, Any]]
JSON = {"content-type": "application/json"}


class VideoCalls(Transport):
    def upload_video(self, source: str | Path | bytes) -> VideoInfo:
        """Store a video file, or a folder or zip of frames. It streams, whatever its size."""
        with ExitStack() as stack:
            file: IO[bytes]
            if isinstance(source, bytes):
                name, file = "", io.BytesIO(source)
            else:
                name = str(as_path((path := Path(source)).absolute().name))
                if path.is_dir():
                    file = stack.enter_context(packed(stack.enter_context(frames_in(path))))
                elif path.is_file():
                    file = stack.enter_context(path.open("rb"))
                else:
                    raise InvalidInput(f"There is no file or folder {path}.")
            return VideoInfo.model_validate_json(self._call("POST", "videos", params={"name": name}, content=file).text)

    def videos(self) -> list[VideoInfo]:
        return VideoList.model_validate_json(self._call("GET", "videos").content).videos

    def delete_video(self, video: VideoInfo | str) -> None:
        """Delete a video and its tracks."""
        self._call("DELETE", id_path("videos", video))

    def track(
        self, video: VideoInfo | str | None = None, prompts: Prompts = (), *, window: int = CREDIT, **options: Any
    ) -> Session:
        """Track an uploaded video, or with none, the frames that you `push`.

        The tracker stays at most `window` frames ahead of what you have read. `options` are those of `TrackOptions`.
        """
        return Session(self._http, {"type": "start", **_request(video, prompts, options)}, window)

    def detach(self, video: VideoInfo | str, prompts: Prompts, **options: Any) -> TrackInfo:
        """Track with nobody connected. `follow` it, or read its `masks`, at any time."""
        reply = self._call("POST", "tracks", content=as_json(_request(video, prompts, options)), headers=JSON)
        return TrackInfo.model_validate_json(reply.content)

    def follow(self, track: TrackInfo | str, *, after: int = 0, window: int = CREDIT) -> Session:
        """Go on with a track. The frames with a `sequence` above `after` come first."""
        return Session(self._http, {"type": "resume", "track": id_of(track), "after": after}, window)

    def masks(self, track: TrackInfo | str, start: int = 0, stop: int | None = None) -> Iterator[FrameMasks]:
        """The frames that are tracked so far, in order."""
        first: int | None = start
        while first is not None:
            span = {"start": first} | ({} if stop is None else {"stop": stop})
            page = MaskPage.model_validate_json(self._call("GET", id_path("tracks", track, "masks"), params=span).text)
            yield from page.frames
            first = page.next

    def track_info(self, track: TrackInfo | str) -> TrackInfo:
        return TrackInfo.model_validate_json(self._call("GET", id_path("tracks", track)).content)

    def tracks(self) -> list[TrackInfo]:
        return TrackList.model_validate_json(self._call("GET", "tracks").content).tracks

    def edit(self, track: TrackInfo | str, edit: Edit | Mapping[str, Any]) -> TrackInfo:
        """Change a track without following it. `edit` has the fields of its websocket message."""
        body = as_json(prompt_fields(dict(edit)))
        reply = self._call("POST", id_path("tracks", track, "edits"), content=body, headers=JSON)
        return TrackInfo.model_validate_json(reply.content)

    def edits(self, track: TrackInfo | str) -> list[Edit]:
        """Every prompt and correction that a track has had."""
        return EditList.model_validate_json(self._call("GET", id_path("tracks", track, "edits")).content).edits

    def delete_track(self, track: TrackInfo | str) -> None:
        self._call("DELETE", id_path("tracks", track))


def _request(video: VideoInfo | str | None, prompts: Prompts, options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(video, Path):
        raise InvalidInput("Upload the video first: `client.track(client.upload_video(path), …)`.")
    if isinstance(prompts, Mapping | TrackPrompt):
        raise InvalidInput('Give prompts as a list, such as [{"object": 1, "frame": 0, "points": [[x, y]]}].')
    return {"video": video and id_of(video), "prompts": [prompt_fields(dict(p)) for p in prompts], **options}

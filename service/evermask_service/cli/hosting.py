"""`evermask serve`, `evermask worker` and `evermask backup`."""

from dataclasses import replace
from typing import Annotated

import typer

from evermask.errors import InvalidInput
from evermask.keys import checked_key
from evermask_service.cli.connection import with_safetensors
from evermask_service.cli.options import Bits, Checkpoint, Device, Home, Runtime, VideoModels, option, sharing
from evermask_service.settings import HOME, Keys, Settings


def _settings(
    host: Annotated[str, option("host", "The address to listen on.")] = Settings.host,
    home: Home = HOME,
    redis: Annotated[str | None, option("redis", "The URL of the Redis that joins fronts and workers.")] = None,
    checkpoint: Checkpoint = None,
    video_models: VideoModels = None,
    device: Device = "auto",
    precision: Bits = "auto",
    runtime: Runtime = "auto",
    cache_mb: Annotated[int, option("cache-mb", "MiB for encoded pictures.", min=0)] = Settings.cache_mb,
    batch_size: Annotated[int | None, option("batch-size", "By default 8 on CUDA, 1 on a CPU.", min=1)] = None,
    timeout: Annotated[
        float | None, option("timeout", "Seconds that a request may wait for any one stage.", min=0.1)
    ] = Settings.timeout,
    session_hours: Annotated[
        float, option("session-hours", "How long an abandoned track keeps its checkpoint.", min=0.0001, max=10**6)
    ] = Settings.session_hours,
    lapse: Annotated[
        float, option("lapse", "Seconds of silence after which a process is taken for dead.", min=0.5, max=3600)
    ] = Settings.lapse,
) -> Settings:
    return Settings(**locals())


@sharing(_settings)
def serve(
    settings: Settings,
    port: Annotated[int, option("port", "The port to listen on.", min=0, max=65535)] = Settings.port,
    queue: Annotated[int, option("queue", "New pictures that may wait, for each worker.", min=1)] = Settings.queue,
    quota_gb: Annotated[float | None, option("quota-gb", "Refuse uploads once the home is this large.", min=0)] = None,
    use_key: Annotated[list[str] | None, option("use-key", "A key to segment, track and list. Repeatable.")] = None,
    admin_key: Annotated[list[str] | None, option("admin-key", "A key to do anything. Repeatable.")] = None,
    label_studio_url: Annotated[str | None, option("label-studio-url", "Where its pictures are fetched.")] = None,
    label_studio_token: Annotated[str | None, option("label-studio-token", "An access token for it.")] = None,
) -> None:
    """Run the server: with its own worker, or with --redis as a front for `evermask worker`s."""
    from evermask_service import logs, server

    logs.configure()
    keys = Keys(*(tuple(map(checked_key, own or ())) for own in (use_key, admin_key)))
    settings = replace(settings, port=port, queue=queue, quota_gb=quota_gb, keys=keys)
    if label_studio_url and not label_studio_url.startswith(("http://", "https://")):
        raise InvalidInput("--label-studio-url begins with http:// or https://.")
    token = label_studio_token and label_studio_token.strip()
    settings = replace(settings, label_studio_url=label_studio_url, label_studio_token=token)
    server.serve(settings if settings.redis else with_safetensors(settings))


@sharing(_settings)
def worker(
    settings: Settings,
    metrics_port: Annotated[int | None, option("metrics-port", "Serve metrics on --host.", min=1, max=65535)] = None,
) -> None:
    """Run one worker of a fleet."""
    if not settings.redis:
        raise InvalidInput("Give --redis URL. Without Redis, `evermask serve` runs its own worker.")
    from evermask_service import logs
    from evermask_service.fleet.worker import work

    logs.configure()
    work(with_safetensors(settings), metrics_port)


def download() -> None:
    """Fetch every model's weights now, so that no later start or request needs a network."""
    from evermask_worker.sam import checkpoint
    from evermask_worker.video.fused.models import locate

    print(checkpoint.download(), *locate(None), sep="\n")


def backup(
    source: Annotated[str, typer.Argument(help="A home: a folder, or s3://BUCKET/PREFIX. It may be in use.")],
    target: Annotated[str, typer.Argument(help="A new or empty one.")],
) -> None:
    """Copy a home. The copy is a home too: serve it, or copy it back."""
    from evermask_registry.backup import copy_home
    from evermask_registry.home import open_home

    files, size = copy_home(open_home(source), open_home(target))
    print(f"{target}: {files:,} files, {size / 1e6:,.1f} MB.")

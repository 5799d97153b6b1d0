"""Each kind of request through HTTP, the client and the command line, and the time to a new server's first mask."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import httpx

import evermask
from bench.live import COMMAND, server_process
from bench.measure import interleave, seconds, table
from bench.precision import loaded
from bench.rack import eventually, free_port
from bench.speed import jpeg, push_modules
from bench.synthetic import random_domain, random_module_file
from evermask_registry.backbone import SAM_VIT_B

POINT, MANY = [[300, 200]], [{"points": [[30 * index, 20 * index]]} for index in range(32)]
NUMBERS = count()


class Interfaces:
    """Each way to segment takes a file's path."""

    def __init__(self, url):
        self.url, self.client = url, evermask.Client(url)
        self.http, self.sent, self.overheads = httpx.Client(base_url=url, timeout=None, trust_env=False), {}, []
        self.segment = {"HTTP": self._post, "client": self._call, "command": self._run}
        self.push = {
            "HTTP": lambda path: self.http.post("/modules", data={"name": "new"}, files={"file": path.read_bytes()}),
            "client": partial(self.client.push, "new"),
            "command": partial(self._command, "modules", "push", "new"),
        }

    def _post(self, path, module="auto", objects=None):
        fields = {"module": module} | ({"objects": objects} if objects else {"points": POINT})
        if path in self.sent:
            return self.http.post("/segment", json=fields | {"image_id": self.sent[path]}).raise_for_status()
        form = {name: str(value).replace("'", '"') for name, value in fields.items()}
        began, reply = time.perf_counter(), self.http.post("/segment", data=form, files={"image": path.read_bytes()})
        took, stages = time.perf_counter() - began, reply.raise_for_status().json()["timings_ms"]
        self.overheads.append(took - sum(stages.get(one, 0) for one in ("trunk", "route", "tail", "decoder")) / 1000)
        self.sent[path] = reply.json()["image_id"]
        return reply

    def _call(self, path, module="auto", objects=None):
        reply = self.client.segment(path, None if objects else POINT, objects=objects, module=module)
        return [mask.to_numpy() for mask in reply.masks]

    def _run(self, path, module="auto"):
        self._command("segment", path, "--point", "300,200", "--module", module, "--out", path.with_suffix(".png"))

    def _command(self, *words):
        subprocess.run([*COMMAND, *words, "--url", self.url], check=True, capture_output=True)


def new_file(folder, content):
    """Bytes after a JPEG's end make it another picture."""
    (path := folder / f"{next(NUMBERS)}.jpg").write_bytes(content + str(path).encode())
    return path


def requests(ways, folder):
    new, small, large = partial(new_file, folder), jpeg(0, (1152, 864)), jpeg(1, (8000, 6000))

    def each(title, rounds, time_one, names=ways.segment):
        table(title, interleave({name: lambda _, name=name: time_one(ways.segment[name]) for name in names}, rounds))

    each("A new picture", 6, lambda segment: seconds(segment, new(small)))
    table("Outside the model", {"HTTP, one megapixel": ways.overheads[1:]})
    ways.overheads.clear()
    each("A new 48-megapixel photo", 3, lambda segment: seconds(segment, new(large)))
    table("Outside the model", {"HTTP, 48 megapixels": ways.overheads[1:]})
    held = new(small)
    each("A repeat click", 100, lambda segment: seconds(segment, held), ["HTTP", "client"])
    each("A repeat click", 10, lambda segment: seconds(segment, held), ["command"])
    each("32 objects on a held picture", 3, lambda segment: seconds(segment, held, "auto", MANY), ["HTTP", "client"])
    post = partial(seconds, ways.segment["HTTP"])
    for form in ("late", "paper", "released"):
        both = {"a click": lambda _, f=form: post(held, f), "a new picture": lambda _, f=form: post(new(small), f)}
        table(f"A {form} module", interleave(both, 4))
    with ThreadPoolExecutor(16) as pool:
        modules, waits = ["none", "late", "paper", "released"] * 4, {}
        for name, segment in ways.segment.items():
            waits[name] = list(pool.map(partial(seconds, segment), [new(small) for _ in modules], modules))
        table("16 callers at once, with mixed modules", waits)

    def upload(push, _):
        file = random_module_file(SAM_VIT_B, "late", seed := next(NUMBERS), random_domain(768, seed, 20))
        (path := folder / "module").write_bytes(file.to_bytes())
        return seconds(push, path)

    table("A module's upload", interleave({name: partial(upload, push) for name, push in ways.push.items()}, 4))


def first_mask(folder):
    began, line = time.perf_counter(), ["serve", "--home", folder / "home", "--port", str(port := free_port())]
    with subprocess.Popen([*COMMAND, *line], stderr=subprocess.DEVNULL) as process:
        with evermask.Client(f"http://127.0.0.1:{port}") as client:
            eventually(lambda: client.segment(jpeg(0), POINT), evermask.Unavailable)
        took = time.perf_counter() - began
        process.terminate()
    return took


if __name__ == "__main__":
    print(f"On {loaded().device}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        with server_process() as (url, _):
            push_modules((interfaces := Interfaces(url)).client)
            requests(interfaces, Path(temporary))
        table("From `evermask serve`", {"to a mask": [first_mask(Path(temporary)) for _ in range(3)]})

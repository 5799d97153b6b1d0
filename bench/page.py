"""What the page adds between a click and its painted mask, beyond the server's own time.

python -m bench.page
"""

import io

import numpy as np
from PIL import Image

from bench.browser import chromium, on_screen
from bench.live import needs_data, pictures, server_process
from bench.scale import spread

WATCH = """() => {
  const [fetchReally, fill] = [fetch, CanvasRenderingContext2D.prototype.fill];
  let pressed, server;
  window.added = [];
  addEventListener("pointerup", (event) => (pressed = event.timeStamp), true);
  window.fetch = async (...request) => {
    const reply = await fetchReally(...request), parse = reply.json.bind(reply);
    reply.json = () => parse().then((body) => ((server = body.timings_ms.total), body));
    return reply;
  };
  CanvasRenderingContext2D.prototype.fill = function (...shape) {
    fill.apply(this, shape);
    const own = server;
    server = null;
    // A task that is queued in a frame runs once that frame is painted.
    if (own) requestAnimationFrame(() => setTimeout(() => added.push(performance.now() - pressed - own)));
  };
}"""


def main():
    photo, random = Image.open(pictures("photos", "test")[0]), np.random.default_rng(0)
    with server_process() as (url, _), chromium() as browser:
        for size in ((1024, 768), (4000, 3000), (8000, 6000)):
            photo.resize(size).save(file := io.BytesIO(), "JPEG")
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(url)
            page.set_input_files("#picture-files", {"name": "a.jpg", "mimeType": "", "buffer": file.getvalue()})
            page.wait_for_selector("#answered:not(:empty)")
            page.evaluate(WATCH)
            for count in range(1, 41):
                page.mouse.click(*on_screen(page, "#picture-stage", random.uniform(0.2, 0.8, 2) * size, size))
                page.wait_for_timeout(400)
                assert page.evaluate("added.length") == count
                page.keyboard.press("z")
                page.wait_for_timeout(100)
            print(f"{size[0]}×{size[1]}: {spread([ms / 1000 for ms in page.evaluate('added')])}", flush=True)
            page.close()


if __name__ == "__main__":
    needs_data()
    main()

"""The system's Chromium, for the page's tests and benchmark."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def on_screen(page, stage, point, size):
    """Where the middle of a picture's pixel is, while the picture is fitted to the stage."""
    box = page.locator(stage).bounding_box()
    scale = min(box["width"] / size[0], box["height"] / size[1])
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return [middle[axis] + (point[axis] + 0.5 - size[axis] / 2) * scale for axis in (0, 1)]

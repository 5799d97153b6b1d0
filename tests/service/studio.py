"""What Label Studio sends, for the tests with a stand-in and for those with the real one."""

import re
from pathlib import Path

[CONFIG] = re.findall(r"```xml\n(.*?)```", (Path(__file__).parents[2] / "docs/integrations.md").read_text(), re.DOTALL)


def point(x, y, label="Polyp", is_positive=True):
    value = {"x": x, "y": y, "width": 0.3, "keypointlabels": [label]}
    return {"type": "keypointlabels", "to_name": "image", "value": value, "is_positive": is_positive}


def box(x, y, width, height, label="Polyp", rotation=0):
    value = {"x": x, "y": y, "width": width, "height": height, "rotation": rotation, "rectanglelabels": [label]}
    return {"type": "rectanglelabels", "to_name": "image", "value": value}

"""CVAT finds its interactors through nuclio. This one passes each request on to Evermask."""

import json
import os
import urllib.error
import urllib.request
from typing import Any


def handler(context: Any, event: Any) -> Any:
    body = event.body if isinstance(event.body, bytes) else json.dumps(event.body).encode()
    request = urllib.request.Request(os.environ["EVERMASK_CVAT_URL"], body, {"Content-Type": "application/json"})
    if key := os.environ.get("EVERMASK_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        reply = urllib.request.urlopen(request, timeout=120)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return context.Response(body=reply.read(), content_type="application/json", status_code=reply.status)

from pathlib import Path

import pytest
import yaml

from evermask import schemas

DOCUMENT = yaml.safe_load((Path(__file__).parents[2] / "openapi.yaml").read_text())


def test_openapi_yaml_is_what_the_server_describes(server):
    assert server.http.get("/openapi.json").json() == DOCUMENT, "run `make openapi`"


@pytest.mark.parametrize("path", ["/segment", "/images"])
def test_the_example_requests_work(server, path):
    operation = DOCUMENT["paths"][path]["post"]
    reply = server.http.post(path, json=operation["requestBody"]["content"]["application/json"]["example"]).json()
    shown = operation["responses"]["200"]["content"]["application/json"]["example"]
    assert (reply.keys(), reply["image_id"]) == (shown.keys(), shown["image_id"])


def test_the_example_replies_fit_their_schemas():
    replies = [
        reply for path in DOCUMENT["paths"].values() for verb in path.values() for reply in verb["responses"].values()
    ]
    shown = [body for reply in replies for body in reply.get("content", {}).values() if "example" in body]
    assert len(shown) > 10
    for body in shown:
        getattr(schemas, body["schema"]["$ref"].rpartition("/")[2]).model_validate(body["example"])

import base64
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import simplejpeg

from wayforge.annotation.annotator import annotate
from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.questions import Cache
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate


@pytest.fixture(scope="session")
def spoken(tmp_path_factory):
    """Routes and object goals in two training homes and a held-out one."""
    from wayforge.tasks.cases import CASES

    cases = dict.fromkeys(CASES, 0) | {"instruction": 1, "object": 2}
    settings = ["workers=1", "scenes.train.generated=2", "scenes.train.kinds=[home]", "terms.step_limit=120"]
    workspace = tmp_path_factory.mktemp("spoken")
    execute(Generate(load_config("smoke", None, [*settings, f"generate.cases={json.dumps(cases)}"])[0], workspace))
    return workspace / "dataset"


@pytest.fixture
def server(monkeypatch):
    """A chat endpoint. `reply(text, pictures)` gives an answer, or else a status and a body."""
    state = SimpleNamespace(requests=[], reply=lambda text, pictures: "")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(SimpleNamespace(path=self.path, key=self.headers["Authorization"], body=body))
            parts = body["messages"][0]["content"]
            urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
            pictures = [simplejpeg.decode_jpeg(base64.b64decode(url.split(",")[1])) for url in urls]
            reply = state.reply("".join(part.get("text", "") for part in parts), pictures)
            status, answer = (
                reply if isinstance(reply, tuple) else (200, {"choices": [{"message": {"content": reply}}]})
            )
            self.send_response(status)
            self.send_header("Location", state.url + "/elsewhere")
            with suppress(ConnectionError):  # the client may have timed out
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("WAYFORGE_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        state.url = f"http://127.0.0.1:{http.server_port}/v1"
        Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield state
        http.shutdown()


@pytest.fixture
def run(spoken, server, tmp_path):
    """Annotates into a folder of `tmp_path`, through the server unless told otherwise, and returns the reports."""

    def run(*jobs, out="out", dataset=spoken, finish=lambda folder: None, **settings):
        config = AnnotationConfig(**{"model": "teacher", "endpoint": server.url, "jobs": jobs} | settings)
        return annotate(dataset, tmp_path / out, config, Cache(tmp_path / "cache"), finish)

    return run

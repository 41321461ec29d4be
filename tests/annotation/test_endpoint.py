import time

import pytest

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.endpoint import Endpoint
from wayforge.annotation.questions import Cache, Question
from wayforge.contracts.errors import InputError

KEY = "sk-made-up-0123456789"


@pytest.fixture
def ask(server, tmp_path):
    def ask(*texts, **settings):
        config = AnnotationConfig(**{"model": "teacher", "endpoint": server.url, "parallel": 1} | settings)
        return Cache(tmp_path).ask(Endpoint(config), [Question([text], 8) for text in texts])

    return ask


def test_answers_keep_their_order_and_are_asked_for_once_for_each_model(ask, server):
    server.reply = lambda text, _: time.sleep(0.05 * (text == "a")) or f"<think>hm</think> {text.upper()}"
    assert ask("a", "b", "a", "c", parallel=3) == ["A", "B", "A", "C"]
    assert ask("c", "b") == ["C", "B"]
    assert [(own.path, own.key) for own in server.requests] == [("/v1/chat/completions", None)] * 3
    ask("a", model="other")
    ask("a", request={"temperature": 0})
    assert [(own.body["model"], own.body.get("temperature")) for own in server.requests[3:]] == [
        ("other", None),
        ("teacher", 0),
    ]


@pytest.mark.parametrize("trouble", [lambda: (429, {}), lambda: (503, {}), lambda: time.sleep(0.6) or "late"])
def test_passing_trouble_is_retried(ask, server, trouble):
    server.reply = lambda *_: trouble() if len(server.requests) == 1 else "fine"
    assert ask("a", timeout=0.4) == ["fine"]


@pytest.mark.parametrize(
    ("reply", "tries", "said"),
    [
        ((500, {}), 2, "answered 500"),
        ((401, {}), 1, "WAYFORGE_API_KEY"),
        ((307, {}), 1, "307"),
        ((200, []), 1, "no chat"),
    ],
)
def test_a_failure_stops_the_run_which_then_resumes(ask, server, reply, tries, said):
    server.reply = lambda text, _: reply if text == "b" else text
    with pytest.raises(InputError, match=said):
        ask("a", "b", "c", retries=1)
    assert len(server.requests) == 1 + tries
    server.reply = lambda text, _: f"later {text}"
    assert ask("a", "b", "c") == ["a", "later b", "later c"]


def test_the_key_goes_only_to_the_endpoint_even_if_that_quotes_it(ask, server, monkeypatch, tmp_path):
    monkeypatch.setenv("WAYFORGE_API_KEY", KEY + "\n")
    server.reply = lambda text, _: f"you sent {KEY}" if text == "a" else (401, {"error": f"bad key {KEY}"})
    with pytest.raises(InputError, match="bad key") as failure:
        ask("a", "b")
    assert server.requests[0].key == f"Bearer {KEY}"
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"you sent" in stored and KEY.encode() not in stored and KEY not in str(failure.value)


def test_a_secret_in_the_wrong_place_is_refused_without_being_repeated(ask, server, monkeypatch):
    for address in (server.url.replace("//", f"//me:{KEY}@"), f"{server.url}?key={KEY}", KEY, ""):
        with pytest.raises(InputError, match="--endpoint takes") as failure:
            ask("a", endpoint=address)
        assert KEY not in str(failure.value)
    monkeypatch.setenv("WAYFORGE_API_KEY", f"{KEY}\nmore")
    with pytest.raises(InputError, match="the key alone"):
        ask("a")
    assert not server.requests


def test_a_damaged_cache_is_named(ask, tmp_path):
    (tmp_path / "answers.sqlite").write_text("not a database " * 20)
    with pytest.raises(InputError, match="choose another --cache"):
        ask("a")

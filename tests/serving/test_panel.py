import http.client
import json
import shutil
import time
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge_serving.loading import load_fast
from wayforge_serving.panel import panel
from wayforge_serving.panel.simulator import Simulator

MARKUP = "<img src=x onerror=alert(1)></textarea>"


@pytest.fixture
def console(laptop, references):
    policies = {"laptop": lambda: laptop, MARKUP: lambda: load_fast(references["humanoid"], "cpu")}
    return Simulator(policies, ["home:2", "office:5"], Humanoid(), Terms())


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_only_the_right_host_origin_and_token_get_the_page(console):
    def status(url, path="/", **headers):
        link = http.client.HTTPConnection(urlsplit(url).netloc)
        link.request("GET", path, headers=headers)
        return link.getresponse().status

    with panel(console, port=0) as url:
        assert [status(url), status(url, Host="rebound.test"), status(url, Origin="http://other.test")] == [
            200,
            403,
            403,
        ]
    with panel(console, port=0, token="a-token-for-the-tests") as url:
        paths = "/", "/socket", "/?token=wröng".replace("ö", "%C3%B6"), f"/?{urlsplit(url).query}"
        assert [status(url, path) for path in paths] == [403, 403, 403, 200]


def test_one_page_has_control_and_losing_it_stops_the_robot(console):
    with panel(console, port=0) as url:
        address = f"ws{url[4:]}socket"
        with connect(address, proxy=None) as page:
            goal = json.loads(page.recv())["setting"]["goal"]
            for order, refused in (
                ({"do": "fly"}, True),
                ({"do": "start"}, True),
                ({"do": "start", "goal": goal}, False),
            ):
                page.send(json.dumps(order))
                page.send('{"do": "seen"}')
                news = json.loads(page.recv())
                assert (bool(news["refusal"]), news["status"]) == (refused, "idle" if refused else "running")
            with connect(address, proxy=None) as second, pytest.raises(ConnectionClosed, match="Another page"):
                second.recv()
        eventually(lambda: console.runtime.reason == "the panel was closed")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_chromium_both_robots_are_driven_and_text_stays_text(console):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with panel(console, port=0) as url, sync_playwright() as browsers:
        page, complaints = browsers.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        status = page.locator("#status")
        expect(status).to_have_text("idle")
        # A click on the drawn goal must come back as that goal, whatever the map's scale.
        box = page.locator("#goal").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for button, then in (("start", "running"), ("pause", "paused"), ("pause", "running"), ("stop", "stopped")):
            page.click(f"#{button}")
            expect(status).to_have_text(then)
        page.click("#pause")
        expect(page.locator("#latency")).to_contain_text("fast")
        expect(status).to_have_text("arrived")
        assert console.robot.pose[:2] == pytest.approx(console.setting["goal"], abs=0.6)
        page.click("#reset")
        expect(status).to_have_text("idle")

        page.select_option("#policy", label=MARKUP)
        expect(page.locator("#chase")).to_be_visible()
        page.fill("#instruction", f"Go left. {MARKUP}")
        page.click("#start")
        expect(page.locator("#reasoning")).to_contain_text("m remain")
        assert console.runtime.pilot.task == f"Go left. {MARKUP}" and page.locator("img").count() == 3
        assert console.runtime.running and not complaints
        page.close()
        eventually(lambda: console.runtime.reason == "the panel was closed")

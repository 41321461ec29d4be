"""openpi's own client, which pins an old numpy and so is unpacked, never installed."""

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import EpisodeState
from wayforge.downloads import from_wheel
from wayforge.models.acceleration import made_up
from wayforge.models.checkpoint import load_policy
from wayforge_serving.openpi import openpi_server

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def client(monkeypatch):
    monkeypatch.syspath_prepend(from_wheel("openpi-client==0.1.2", "openpi-client-0.1.2", lambda root: root))
    from openpi_client.websocket_client_policy import WebsocketClientPolicy

    return WebsocketClientPolicy


def test_it_gets_the_policys_waypoints_and_an_error_for_a_bad_observation(laptop, client):
    seen, state = made_up(laptop, 0, np.random.default_rng(0)), EpisodeState(0)
    state.remember(laptop.reason([seen], [state])[0])
    given = {"images": dict(zip(laptop.rig.names, seen.images, strict=True)), "state": seen.odometry, "goal": seen.goal}
    with openpi_server(laptop, port=0, token=TOKEN) as port:
        remote = client("127.0.0.1", port, TOKEN)
        assert remote.get_server_metadata()["rig"]["width"] == 96
        for bad, message in (({"state": np.zeros(2)}, "shape"), ({"images": {}}, "lacks 'left'")):
            with pytest.raises(RuntimeError, match=message):
                remote.infer(given | bad)
        answer = remote.infer(given | {"time": np.float32(3)})
        np.testing.assert_allclose(answer["actions"], laptop.act([seen], [state])[0].waypoints)
        with pytest.raises(InvalidStatus):
            client("127.0.0.1", port)
        remote._ws.close()


def test_it_gets_the_whole_body_models_frames(references, client):
    policy, state, rng = load_policy(references["humanoid"]), EpisodeState(0), np.random.default_rng(0)
    with openpi_server(policy, port=0) as port:
        remote, seen = client("127.0.0.1", port), made_up(policy, 0, rng)
        images = dict(zip(policy.rig.names, seen.images, strict=True))
        for _ in range(2):
            answer = remote.infer(
                {"images": images, "state": seen.state, "prompt": seen.instruction, "committed": seen.committed}
            )
            np.testing.assert_allclose(answer["actions"], policy.act([seen], [state])[0].frames[1:], atol=1e-5)
        remote._ws.close()


def test_other_origins_and_open_addresses_are_refused(laptop):
    with openpi_server(laptop, port=0) as port, pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{port}", origin="http://other.test", proxy=None)
    with pytest.raises(InputError, match="WAYFORGE_TOKEN"), openpi_server(laptop, "0.0.0.0", 0):
        pass

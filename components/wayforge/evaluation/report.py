"""`report.html`: one self-contained page of scores, curves and episodes to watch."""

import base64
import io
from itertools import zip_longest
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from wayforge.contracts.cameras import Rig
from wayforge.contracts.frames import to_world
from wayforge.contracts.policy import NOWHERE
from wayforge.contracts.robot import CONTROL_PERIOD, Body
from wayforge.evaluation.pictures import MapPicture
from wayforge.rollout.scenery import Scenery
from wayforge.tasks.cases import task_class
from wayforge.tasks.site import Site
from wayforge.tasks.task import Episode

_EPISODES = 12
_MOST_FRAMES, _FILM_HEIGHT = 80, 128


def render_report(facts: dict, curves: dict[str, list[dict]], cases: list[list[dict]], rig: Rig, body: Body) -> str:
    """`cases` holds the records of each."""
    plots = [_plot(name, rows, "reward" if name == "grpo" else "loss") for name, rows in curves.items() if rows]
    episodes = [
        _film(record, rig, body) for own in cases for record in _worth_watching(own, max(_EPISODES // len(cases), 2))
    ]
    return render_page("report.html.j2", facts | {"plots": plots, "episodes": episodes, "cameras": rig.names})


def render_page(template: str, facts: dict) -> str:
    environment = Environment(loader=PackageLoader("wayforge.evaluation", "."), autoescape=True)
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    return environment.get_template(template).render(facts)


def _worth_watching(records: list[dict], count: int) -> list[dict]:
    """Failures first, each kind in turn, then successes spread over the rest."""
    kinds = sorted({record["outcome"] for record in records} - {"success"})
    by_kind = ([record for record in records if record["outcome"] == kind] for kind in kinds)
    failures = [record for turn in zip_longest(*by_kind) for record in turn if record][: 2 * count // 3]
    successes, room = [record for record in records if record["sr"]], count - len(failures)
    return failures + successes[:: max(len(successes) // room, 1)][:room]


def _film(record: dict, rig: Rig, body: Body) -> dict:
    episode, path = Episode(**record["episode"]), np.array(record["path"])
    site, goal = Site(episode.scene, body), np.array([episode.goal])
    plan, task = (
        MapPicture(site.grid, body.radius, 640, np.vstack([path[:, :2], goal])),
        task_class(episode.case)(site, episode),
    )
    moments = [(task.clock, task.crowd)]
    for pose in path[1:]:
        task.advance(pose)
        moments.append((task.clock, task.crowd))
    kept, last = slice(None, None, len(record["pixels"]) // _MOST_FRAMES + 1), [len(path) - 1, *NOWHERE]
    decisions = np.vstack([np.reshape(record["pixels"], (-1, 4))[kept], last])
    targets = np.array([own or NOWHERE for own in [*record["targets"][kept], None]])
    steps, pixels = decisions[:, 0].astype(int), decisions[:, 1:]
    poses, (clocks, crowds) = path[steps], (np.array(own)[steps] for own in zip(*moments, strict=True))
    views = (
        Scenery(task)
        .look(rig, poses, clocks, crowds)
        .rgb.transpose(0, 2, 1, 3, 4)
        .reshape(len(poses) * rig.height, -1, 3)
    )
    strip = Image.fromarray(views).reduce(max(rig.height // _FILM_HEIGHT, 1))
    places = [poses[:, :2], to_world(poses, np.array([0.5, 0])), to_world(poses, rig.ground_points(pixels))]
    frames = np.hstack([decisions[:, :1] * CONTROL_PERIOD, pixels, *map(plan.pixels, places), targets])
    return record | {
        "thoughts": record["reasoning"][kept],
        "map": data_uri(plan.image, "png"),
        "size": plan.image.size,
        "line": plan.polyline(path[:, :2]),
        "goal": plan.pixels(goal)[0].tolist(),
        "strip": data_uri(strip, "jpeg", quality=88, subsampling=0),
        "aspect": len(rig.cameras) * rig.width / rig.height,
        "frames": np.nan_to_num(frames, nan=-2).round(3).tolist(),
    }


def _plot(name: str, rows: list[dict], measure: str) -> dict:
    steps, values = np.nan_to_num([(row["step"], row[measure]) for row in rows], posinf=0, neginf=0).T
    heights = 100 * (values.max() - values) / max(np.ptp(values), 1e-9)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(300 * steps / steps[-1], heights, strict=True))
    return {"title": f"{name} {measure}", "line": line, "first": values[0], "last": values[-1], "steps": int(steps[-1])}


def data_uri(image: Image.Image, kind: str, **options: Any) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"

"""`report.html` for the traverse task: scores by kind of obstacle, the data's rejects, and videos."""

from itertools import chain, zip_longest

import numpy as np
from pydantic import TypeAdapter

from wayforge.evaluation.film import film
from wayforge.evaluation.pictures import MapPicture
from wayforge.evaluation.report import data_uri, render_page
from wayforge.evaluation.traversals import FILM_RATE
from wayforge.robots.g1.config import Humanoid
from wayforge.tasks.course import Course
from wayforge.tasks.site import open_site
from wayforge.tasks.traverse import BODY, Traversal
from wayforge.world.procedural.obstacles import BEHAVIOURS

_FAILURES = 2
_LONGEST_FILM = 40 * FILM_RATE


def render_traversal_report(facts: dict, records: list[dict], humanoid: Humanoid, videos: int) -> str:
    """Failures come first, then clean episodes of each kind in turn."""
    failures = [record for record in records if not record["untouched"]]
    by_kind = ([one for one in records if one["untouched"] and one["kinds"][:1] == [kind]] for kind in BEHAVIOURS)
    first = min(_FAILURES, videos // 3)
    shown = [*failures[:first], *filter(None, chain(*zip_longest(*by_kind))), *failures[first:]][:videos]
    return render_page("traversals.html.j2", facts | {"episodes": [_card(record, humanoid) for record in shown]})


def _card(record: dict, humanoid: Humanoid) -> dict:
    episode, frames = TypeAdapter(Traversal).validate_python(record["episode"]), np.array(record["path"])
    course = Course(open_site(episode.scene, BODY), episode.obstacles)
    first, *rest = film(course, frames[:_LONGEST_FILM], humanoid)
    plan = MapPicture(course.grid, BODY.radius, 480, np.vstack([frames[:, :2], episode.route]))
    return record | {
        "video": data_uri(
            first, "webp", save_all=True, append_images=rest, duration=1000 // FILM_RATE, quality=40, method=1
        ),
        "map": data_uri(plan.image, "png"),
        "size": plan.image.size,
        "line": plan.polyline(frames[:, :2]),
        "goal": plan.pixels(np.array(episode.route[-1:]))[0].tolist(),
        "obstacles": [episode.obstacles[number] for number in episode.own],
    }

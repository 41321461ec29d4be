"""Turns a file's nodes and the user's labels into named objects, rooms and shops."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, partial

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.world.colouring import colour_word, surface_colours
from wayforge.world.footprint import STEP_HEIGHT, bounds
from wayforge.world.importers.cutting import cut_out
from wayforge.world.importers.labels import Labels, Thing
from wayforge.world.importers.nodes import GREY, Node
from wayforge.world.naming import BUILDING, known_name, shared_prefixes, spoken_name
from wayforge.world.procedural.materials import COLOURS
from wayforge.world.scene import Mesh, Named, Scene, Shop

_LARGEST = 1 / 3  # of the scene's plan: an unknown thing that is larger is the building itself
_SLACK = 0.02  # m around a box, so that it takes in a face that lies on it


def name_objects(scene: Scene, nodes: list[Node], labels: Labels) -> Scene:
    """`scene.mesh.instance` comes as indices of `nodes`, and leaves as indices of objects."""
    _check_patterns(labels.nodes, nodes)
    mesh, names = _group(scene.mesh, nodes, labels.nodes)
    signs = [Thing(name=f"{shop.name} sign", **shop.sign.model_dump()) for shop in labels.shops]
    boxed = dict(enumerate([*labels.objects, *signs], len(names)))
    for number, thing in boxed.items():
        mesh = _claim(mesh, thing, number, paint=scene.surveyed is not None)
        names.append((thing.name, thing.colour))
    objects, renumbered = list[Named](), np.full(len(names) + 1, -1, np.int32)
    for number, own in _members(mesh):
        (name, colour), (low, high) = names[number], bounds(own.triangles)
        if name and not colour and number < len(names) - len(signs):
            colour = _colour(scene, own, low, high)
        renumbered[number] = len(objects)
        objects.append(Named(name, (*low[:2].tolist(), *high[:2].tolist()), colour))
    for number, thing in boxed.items():
        if renumbered[number] < 0:
            raise InputError(
                f"the labels' box for {thing.name}, {list(thing.box)}, holds nothing but floor or later boxes. "
                "Read its corners from `wayforge scene show`."
            )
    first_sign = len(objects) - len(signs)
    return replace(
        scene,
        mesh=replace(mesh, instance=renumbered[mesh.instance]),
        objects=objects,
        rooms=[*scene.rooms, *(Named(room.name, room.box) for room in labels.rooms)],
        shops=[
            Shop(own.name, own.entrance, sign, own.letter_height) for sign, own in enumerate(labels.shops, first_sign)
        ],
        splats=scene.splats and replace(scene.splats, scanned_objects=len(objects)),
    )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _check_patterns(renames: dict[str, str], nodes: list[Node]) -> None:
    names = sorted({name for node in nodes for name in node.path})
    for pattern in renames:
        if not any(_matches(name, pattern) for name in names):
            nearest = ", ".join(get_close_matches(pattern, names, 4, 0))
            fix = f"The nearest are {nearest}." if names else "A map has none: add its objects by box."
            raise InputError(f"the labels rename {pattern}, and it has no such node. {fix}")


def _group(mesh: Mesh, nodes: list[Node], renames: dict[str, str]) -> tuple[Mesh, list[tuple[str, str]]]:
    """The mesh with an instance for each object, and each one's name and stated colour."""
    known = cache(known_name)
    spoken = cache(partial(spoken_name, prefixes=shared_prefixes(node.path[node.whole - 1] for node in nodes)))

    def identify(node: Node) -> tuple[int, str, bool]:
        """How much of its path is the object, the object's name, and whether that name is sure."""
        upwards = [(depth, node.path[depth - 1]) for depth in range(len(node.path), 0, -1)]
        for depth, name in upwards:
            if given := [new for pattern, new in renames.items() if _matches(name, pattern)]:
                return depth, renames.get(name, given[0]), True
        if node.label:
            return node.whole, known(node.label) if known(node.label) == BUILDING else node.label, True
        own = spoken(node.path[node.whole - 1])
        if node.whole and not own:
            return identify(node._replace(whole=0))
        for depth, name in upwards[-node.whole :]:
            # A group such as `Floor_1` holds a storey's things, and one such as `Chairs` holds several.
            if known(name) and (known(name) != BUILDING or own in ("", BUILDING)):
                several = f"{known(name).split()[-1]}s" in name.lower()
                return node.whole or depth + several, known(name), True
        return node.whole or len(node.path), own, False

    groups: dict[tuple, tuple[int, str, str, bool]] = {}
    numbers = []
    for node in nodes:
        depth, name, sure = identify(node)
        entry = len(groups), name, node.colour if node.colour in COLOURS else "", sure
        numbers.append(-1 if name == BUILDING else groups.setdefault((node.path[:depth], name), entry)[0])
    mesh = replace(mesh, instance=np.array([*numbers, -1], np.int32)[mesh.instance])
    unsure = {number for number, *_, sure in groups.values() if not sure}
    limit = _LARGEST * _plan_area(mesh)
    vast = [number for number, own in _members(mesh) if number in unsure and _plan_area(own) > limit]
    mesh.instance[np.isin(mesh.instance, vast)] = -1
    return mesh, [(name, colour) for _, name, colour, _ in groups.values()]


def _plan_area(mesh: Mesh) -> float:
    return float(np.ptp(bounds(mesh.triangles), axis=0)[:2].prod())


def _members(mesh: Mesh) -> Iterator[tuple[int, Mesh]]:
    order = np.argsort(mesh.instance, kind="stable")
    numbers, firsts = np.unique(mesh.instance[order], return_index=True)
    for number, faces in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=True):
        if number >= 0:
            yield number, mesh.only(faces)


def _claim(mesh: Mesh, thing: Thing, number: int, paint: bool) -> Mesh:
    """All but the floor inside the box becomes the object. A map has no colours, so it is painted the stated one."""
    low, high = np.array([*thing.box[:2], min(thing.heights)]), np.array([*thing.box[2:], max(thing.heights)])
    mesh, inside = cut_out(mesh, low - _SLACK, high + _SLACK, mesh.triangles[..., 2].max(1) > STEP_HEIGHT)
    mesh.instance[inside] = number
    if paint and thing.colour:
        mesh.colour[inside] = COLOURS[thing.colour]
    return mesh


def _colour(scene: Scene, own: Mesh, low: np.ndarray, high: np.ndarray) -> str:
    """As cameras see it."""
    if splats := scene.splats:
        near = splats.solid_between(max(low[2] - _SLACK, STEP_HEIGHT), high[2] + _SLACK)
        for axis in (0, 1):
            near &= np.abs(splats.positions[:, axis] - (low + high)[axis] / 2) <= (high - low)[axis] / 2 + _SLACK
        return colour_word(255 * splats.colours[near])
    unpainted = scene.surveyed or ((own.colour == GREY).all() and (own.texture < 0).all())
    return "" if unpainted else colour_word(surface_colours(own))

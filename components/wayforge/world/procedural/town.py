"""Streets and parks: their ground, shopfronts, signals and what stands about."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import compose, to_world
from wayforge.world.procedural import signs
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.furniture import CATALOGUE, Job
from wayforge.world.procedural.ground import BARRED, CELL, Cells, Plan, Use, park_plan, street_plan
from wayforge.world.procedural.materials import Material, Palette
from wayforge.world.scene import Crosswalk, Lighting, Scene, Shop
from wayforge.world.solids import merged
from wayforge.world.walkability import PROHIBITED, Walkability

_FRONT, _DOOR = 5.0, 1.4  # m: the narrowest shop, and its doorway
_LAMP = 2.3  # m above the ground
_GLASS, _PAINT, _ORANGE = Material((70, 95, 115)), Material((235, 235, 228)), Material((240, 110, 30))
# The two colours that each kind of ground is mixed from, its textures, and their metres.
_GROUND = {
    Use.SIDEWALK: ((150, 150, 150), (215, 205, 190), "tiles tiles concrete bricks", 2.0),
    Use.PLAZA: ((190, 140, 115), (205, 200, 190), "tiles bricks checker", 2.5),
    Use.PATH: ((200, 175, 135), (185, 185, 180), "concrete bricks tiles", 2.0),
    Use.LANE: ((55, 55, 60), (100, 100, 102), "concrete fabric", 3.0),
    Use.LAWN: ((60, 125, 50), (130, 160, 70), "fabric concrete", 1.5),
    Use.WORKS: ((120, 80, 45), (165, 115, 60), "concrete", 1.0),
    Use.POND: ((50, 100, 150), (80, 140, 160), "wood", 4.0),
}


def town(kind: str, rng: np.random.Generator) -> Scene:
    plan = street_plan(rng) if kind == "street" else park_plan(rng)
    site = _Town(plan, rng)
    site.pave()
    site.enclose()
    for lot in plan.lots:
        site.build(lot)
    crosswalks = [site.signal(*crossing) for crossing in plan.crossings]
    site.scatter()
    mesh = site.parts.mesh()
    if site.signs:
        mesh = mesh.joined(signs.sign_mesh(site.signs, rng), 0)
    sky = np.array([(140, 185, 235), (205, 210, 218)]).T @ rng.dirichlet([1, 1])
    lighting = Lighting(
        ((0, 0, 0),), rng.uniform(0.9, 1.15), rng.uniform(-np.pi, np.pi), tuple(sky.astype(int).tolist())
    )
    keep_out = Walkability(np.isin(plan.uses.T, BARRED) * np.uint8(PROHIBITED), CELL, np.zeros(3))
    scene = Scene(kind, mesh, site.parts.objects, lighting=lighting, keep_out=keep_out, outdoors=True)
    return replace(scene, shops=site.shops, crosswalks=crosswalks)


class _Town:
    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan, self.rng, self.parts, self.palette = plan, rng, Builder(), Palette(rng, oddness=0.0)
        self.size = np.array(plan.uses.shape) * CELL
        self.shops, self.signs = list[Shop](), list[signs.Sign]()
        self._names = list(rng.permutation(signs.TAUGHT + signs.UNTAUGHT)[4:])  # the rest are absent
        self._taken = np.isin(plan.uses, (Use.STRIPE, Use.GAP))

    def pave(self) -> None:
        covers = {Use.STRIPE: _PAINT}
        for use, (one, other, families, scale) in _GROUND.items():
            colour = np.transpose([one, other]) @ self.rng.dirichlet([1, 1]) * self.rng.uniform(0.95, 1.05, 3)
            covers[use] = Material(tuple(colour), self.rng.choice(families.split()), int(self.rng.integers(8)), scale)
        covers[Use.GAP] = covers[Use.LANE]
        for use in set(np.unique(self.plan.uses)) - {Use.BUILT}:
            for y0, x0, _, y1, x1, _ in merged((self.plan.uses == use)[None]) * CELL:
                self.parts.slab((x0, y0, x1, y1), -0.1, 0.03 if use <= Use.PATH else 0, covers[use])
        for axis, near, far in self.plan.roads:
            uses = np.moveaxis(self.plan.uses, axis, 0)
            for along in range(2, uses.shape[1] - 4, 8):
                if (uses[(near + far) // 2, along : along + 4] == Use.LANE).all() and uses[near - 1, along] != Use.LANE:
                    x, y = ((near + far) * CELL / 2, (along + 2) * CELL)[:: 1 - 2 * axis]
                    across, length = (0.15, 2.0)[:: 1 - 2 * axis]
                    self.parts.box(x, y, across, length, 0, 0.02, _PAINT)

    def enclose(self) -> None:
        """A hedge or a wall all round, and a skyline beyond it."""
        fence, (east, north) = self.palette(self.rng.choice(["leaves", "wall"])), self.size
        for pose, length in (
            ((0, 0, 0), east),
            ((east, 0, np.pi / 2), north),
            ((east, north, np.pi), east),
            ((0, north, -np.pi / 2), north),
        ):
            self.parts.building(pose)
            self.parts.box(length / 2, -0.25, length + 1, 0.5, -0.2, self.rng.uniform(1.0, 1.8), fence)
            for x in np.arange(5, length, 11):
                self.parts.box(x, -2, self.rng.uniform(7, 11), 1, -0.2, self.rng.uniform(4, 12), self.palette("wall"))

    def build(self, lot: Cells) -> None:
        x0, y0, x1, y1 = np.multiply(lot, CELL)
        self.parts.building()
        self.parts.slab((x0 + 0.3, y0 + 0.3, x1 - 0.3, y1 - 0.3), -0.2, 4.5, self.palette("wall"))
        fronts = (
            (x0, y1, 0, x1 - x0),
            (x1, y1, -np.pi / 2, y1 - y0),
            (x1, y0, np.pi, x1 - x0),
            (x0, y0, np.pi / 2, y1 - y0),
        )
        for *corner, length in fronts:
            count = int(length / _FRONT)
            for middle in (np.arange(count) + 0.5) * length / count:
                pose = compose(np.array(corner), np.array([middle, 0, 0]))
                outside = (to_world(pose, np.array([0, 1.0])) / CELL).astype(int)
                if (outside > 0).all() and (outside < self.plan.uses.shape).all():
                    self._front(tuple(pose), length / count, self.plan.uses[tuple(outside)] == Use.PLAZA)

    def _front(self, pose: tuple, width: float, busy: bool) -> None:
        parts, rng, trim, height = self.parts, self.rng, self.palette("paint"), self.rng.uniform(4.5, 11)
        parts.building(pose)
        parts.box(0, -0.76, width - 0.02, 1.5, -0.2, height, self.palette("wall"))
        for sill in np.arange(4.2, height - 1.6, 2.8):
            for x in (-width / 4, width / 4):
                parts.box(x, 0, 1.2, 0.06, sill, sill + 1.4, _GLASS)
        if not (self._names and rng.random() < (0.75 if busy else 0.08)):
            parts.box(0, 0, width - 2, 0.06, 1.0, 2.2, _GLASS)
            return
        door = rng.uniform(-0.6, 0.6)
        parts.box(door, 0, _DOOR + 0.24, 0.08, 0, signs.LOW - 0.02, trim)
        parts.box(door, 0, _DOOR, 0.12, 0.03, signs.LOW - 0.14, Material((35, 40, 48)))
        for side in (-1, 1):
            near, far = door + side * (_DOOR / 2 + 0.3), side * (width / 2 - 0.2)
            parts.box((near + far) / 2, 0, abs(far - near), 0.06, 0.6, 1.9, _GLASS)
        name, sign = str(self._names.pop()), len(parts.objects)
        parts.begin(f"{name} sign", pose, signs.WIDTH, 0.16, "")
        parts.box(0, 0, signs.WIDTH + 0.1, 0.16, signs.LOW - 0.05, signs.HIGH + 0.05, trim)
        self.signs.append(signs.Sign(name, tuple(compose(np.array(pose), np.array([0, 0.11, 0]))), sign))
        ends = to_world(np.array(pose), np.array([(door + _DOOR / 2, 0.06), (door - _DOOR / 2, 0.06)]))
        self.shops.append(Shop(name, tuple(ends.ravel().tolist()), sign, signs.LETTERS))
        self._taken[tuple((to_world(np.array(pose), np.array([door, 0.6])) / CELL).astype(int))] = True

    def signal(self, cells: Cells, axis: int) -> Crosswalk:
        """A pole on each kerb, at opposite corners."""
        low, high = np.reshape(cells, (2, 2)) * CELL
        beside = np.roll([0.25, 0.25], axis)
        poles, metal = [low - beside, high + beside], self.palette("metal")
        for x, y in poles:
            self.parts.begin("signal", (x, y, 0), 0.14, 0.14, "")
            self.parts.box(0, 0, 0.14, 0.14, 0, _LAMP, metal, rounded=True)
        lamps = tuple((float(x), float(y), _LAMP) for x, y in poles)
        return Crosswalk((*low.tolist(), *high.tolist()), lamps, axis / 2)

    def scatter(self) -> None:
        uses, rng = self.plan.uses, self.rng
        for x, y in ndimage.find_objects(ndimage.label(uses == Use.WORKS)[0]):
            for place in np.stack(
                np.meshgrid([x.start + 0.5, x.stop - 0.5], [y.start + 0.5, y.stop - 0.5]), -1
            ).reshape(-1, 2):
                self.parts.begin("cone", (place[0] * CELL, place[1] * CELL, 0), 0.4, 0.4, "orange")
                self.parts.box(0, 0, 0.4, 0.4, 0, 0.7, _ORANGE, rounded=True, taper=0.15)
        depth = ndimage.distance_transform_edt(uses <= Use.PATH)
        lawn = ndimage.distance_transform_edt(uses == Use.LAWN)
        for x, y in self._spots(lawn > 2, 0.004, 5):
            self._tree(x, y)
        for x, y in self._spots(depth == 1, 0.025, 7):
            self._furniture(rng.choice(["bin", "plant", "pillar"]), x, y, 0)
        for x, y in self._spots(depth > 5, 0.008, 9):
            self._furniture(rng.choice(["bench", "plant", "barrel"]), x, y, rng.integers(2) * math.pi / 2)
        for axis, near, _ in self.plan.roads:
            verge = np.zeros_like(self._taken)
            np.moveaxis(verge, axis, 0)[near + 2] = True
            for x, y in self._spots(verge & ndimage.minimum_filter(uses == Use.LANE, np.roll([3, 13], axis)), 0.03, 11):
                self._car(x, y, (1 - axis) * math.pi / 2)

    def _spots(self, allowed: np.ndarray, density: float, apart: int) -> list[np.ndarray]:
        """Places that are `apart` cells from each other, and from doors and crosswalks."""
        cells, found = np.argwhere(allowed), []
        for x, y in self.rng.permutation(cells)[: round(density * len(cells))]:
            if not self._taken[max(x - apart, 0) : x + apart, max(y - apart, 0) : y + apart].any():
                self._taken[x, y] = True
                found.append((np.array([x, y]) + 0.5) * CELL)
        return found

    def _tree(self, x: float, y: float) -> None:
        leaves, width, height = self.palette("leaves"), self.rng.uniform(2, 3.5), self.rng.uniform(4, 7)
        self.parts.begin("tree", (x, y, 0), 0.4, 0.4, "")
        self.parts.box(0, 0, 0.4, 0.4, 0, 2.2, Material((105, 75, 50), "wood"), rounded=True, taper=0.7)
        self.parts.box(0, 0, width / 2, width / 2, 2.2, 3, leaves, rounded=True, taper=2)
        self.parts.box(0, 0, width, width, 3, height, leaves, rounded=True, taper=0.25)

    def _furniture(self, name: str, x: float, y: float, yaw: float) -> None:
        piece = CATALOGUE[name]
        width, depth, height = (self.rng.uniform(*limits) for limits in (piece.width, piece.depth, piece.height))
        if name == "pillar":
            name, width, depth, height = "lamp post", 0.14, 0.14, 4.5
        material = self.palette("metal" if name == "lamp post" else piece.use)
        self.parts.begin(str(name), (x, y, yaw), width, depth, material.colour_name)
        piece.draw(Job(self.parts, self.palette, width, depth, height, material))

    def _car(self, x: float, y: float, yaw: float) -> None:
        paint = self.palette("paint")
        self.parts.begin("car", (x, y, yaw), 4.2, 1.75, paint.colour_name)
        self.parts.box(0, 0, 4.2, 1.7, 0.25, 0.9, paint, taper=0.97)
        self.parts.box(-0.2, 0, 2.6, 1.6, 0.9, 1.4, _GLASS, taper=0.75)
        for axle in (-1.3, 1.3):
            self.parts.box(axle, 0, 0.66, 1.75, 0, 0.66, self.palette("screen"), lying=True)

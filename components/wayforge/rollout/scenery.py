"""What moves or changes in a scene, drawn over it: people and signals."""

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.render.figure import Figure
from wayforge.render.renderer import Frames, rig_views
from wayforge.tasks.task import Task
from wayforge.world import signals
from wayforge.world.procedural import people
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.materials import Material

_LIGHTS, _SIZE = {"green light": (20, 255, 90), "red light": (255, 20, 20)}, 0.5  # m


class Scenery:
    """Its instance ids follow the scene's: the people, then a green light and a red one."""

    def __init__(self, task: Task) -> None:
        self.task, scene = task, task.site.scene
        links = [link for person in task.people for link in person.links()]
        self._instances = (len(scene.objects) + np.arange(len(task.people)).repeat(people.LINKS)).tolist()
        for crosswalk in scene.crosswalks:
            long = np.ptp(np.reshape(crosswalk.bounds, (2, 2)), axis=0).argmax()
            width, depth = np.roll([_SIZE / 4, _SIZE], long)  # it faces those who cross
            for number, colour in enumerate(_LIGHTS.values()):
                lamps = Builder()
                for x, y, z in crosswalk.lamps:
                    lamps.box(x, y, width, depth, z, z + _SIZE, Material(colour))
                links.append(((mesh := lamps.mesh()).triangles, mesh.colour))
                self._instances.append(len(scene.objects) + len(task.people) + number)
        self._figure = Figure(links) if links else None

    def __bool__(self) -> bool:
        return self._figure is not None

    @property
    def words(self) -> list[list[str]]:
        """For each instance, what could be said of it."""
        things = [[word for word in (item.name, item.colour) if word] for item in self.task.site.scene.objects]
        return things + [["person", *own.attributes] for own in self.task.people] + [[light] for light in _LIGHTS]

    def look(
        self, rig: Rig, poses: np.ndarray, clocks: np.ndarray, crowds: np.ndarray,
        mounts: np.ndarray | None = None, gains: np.ndarray | None = None,
    ) -> Frames:  # fmt: skip
        """Frames [B, V, ...] from `poses` [B, 3], with the task's `clock` [B] and `crowd` [B, P, 4] at each."""
        views = rig_views(rig, poses, mounts, gains)
        frames = self.task.site.renderer.render(views)
        if self._figure:
            parts = [person.posed(crowds[:, number]) for number, person in enumerate(self.task.people)]
            for crosswalk in self.task.site.scene.crosswalks:
                unlit = (signals.red_for(crosswalk, clocks) >= 0)[:, None] == [True, False]
                parts.append((unlit[..., None] * [0, 0, -1e3], np.tile(np.eye(3), (len(poses), 2, 1, 1))))
            positions, rotations = (
                np.concatenate(own, 1).repeat(len(rig.cameras), 0) for own in zip(*parts, strict=True)
            )
            self._figure.draw(frames, views, positions, rotations, self._instances)
        return Frames(*(own.reshape(len(poses), -1, *own.shape[1:]) for own in frames))

"""The G1 in pictures: its real meshes, and its cameras placed by forward kinematics."""

from functools import cache

import fast_simplification
import mujoco
import numpy as np

from wayforge.contracts.cameras import Rig, optical_axes
from wayforge.contracts.errors import InputError
from wayforge.render.figure import Figure
from wayforge.render.renderer import Frames, Renderer, Views
from wayforge.robots.g1.model import TORSO, bare_model, read_spec

_FOREHEAD = 0.09  # m ahead of the torso's axis at which the cameras sit
_MOST_TRIANGLES = 2500  # of one mesh


def link_poses(mjcf: str | None, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every body's position [N, B, 3] and rotation [N, B, 3, 3]."""
    model = bare_model(mjcf)
    data, positions, rotations = mujoco.MjData(model), [], []
    for frame in frames:
        data.qpos = frame
        mujoco.mj_kinematics(model, data)
        positions.append(data.xpos.copy())
        rotations.append(data.xmat.reshape(-1, 3, 3).copy())
    return np.array(positions), np.array(rotations)


def head_views(mjcf: str | None, rig: Rig, frames: np.ndarray, mounts: np.ndarray, gains: np.ndarray) -> Views:
    """The rig's views frame by frame, with `mounts` [V, 3] as it was really built and `gains` [N, V, 3]."""
    model = bare_model(mjcf)
    torso, upright = model.body(TORSO).id, link_poses(mjcf, model.qpos0[None])[0][0]
    positions, rotations = (poses[:, torso, None] for poses in link_poses(mjcf, frames))
    offsets = np.column_stack([np.add([_FOREHEAD, 0], rig.offsets), mounts[:, 2] - upright[torso, 2]])
    eyes, axes = positions + (rotations @ offsets[..., None])[..., 0], rotations @ optical_axes(mounts)
    intrinsics = np.tile(rig.intrinsics, (len(frames), 1))
    return Views(eyes.reshape(-1, 3), axes.reshape(-1, 3, 3), intrinsics, gains.reshape(-1, 3), rig.width, rig.height)


def photograph(mjcf: str | None, renderer: Renderer, views: Views, frames: np.ndarray) -> np.ndarray:
    """[N, V, H, W, 3]: the scene with the robot in it, through V views of each of its frames [N, FRAME]."""
    return shoot(mjcf, renderer, views, frames).rgb.reshape(len(frames), -1, views.height, views.width, 3)


def shoot(mjcf: str | None, renderer: Renderer, views: Views, frames: np.ndarray) -> Frames:
    """`photograph`, view by view, with the depth of the scene alone."""
    pictures, (figure, bodies) = renderer.render(views), _figure(mjcf)
    count = len(views.positions) // len(frames)
    positions, rotations = (poses[:, bodies].repeat(count, 0) for poses in link_poses(mjcf, frames))
    figure.draw(pictures, views, positions, rotations)
    return pictures


@cache
def _figure(mjcf: str | None) -> tuple[Figure, list[int]]:
    """The visual meshes, simplified, and the body that each is fixed to."""
    model, links, bodies = read_spec(mjcf).compile(), [], []
    for geom in map(model.geom, range(model.ngeom)):
        if geom.type[0] != mujoco.mjtGeom.mjGEOM_MESH or geom.contype[0] or geom.conaffinity[0]:
            continue
        mesh, rotation = model.mesh(geom.dataid[0]), np.empty(9)
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
        if len(faces) > _MOST_TRIANGLES:
            # In millimetres, since the simplifier's thresholds are absolute.
            vertices, faces = fast_simplification.simplify(1000 * vertices, faces, target_count=_MOST_TRIANGLES)
            vertices /= 1000
        mujoco.mju_quat2Mat(rotation, geom.quat)
        colour = (model.mat_rgba[geom.matid[0]] if geom.matid[0] >= 0 else geom.rgba)[:3]
        links.append(((vertices @ rotation.reshape(3, 3).T + geom.pos)[faces], np.tile(255 * colour, (len(faces), 1))))
        bodies.append(int(geom.bodyid[0]))
    if not links:
        raise InputError(f"humanoid.mjcf {mjcf} has no visual meshes to draw. Use a model that has them.")
    return Figure(links), bodies

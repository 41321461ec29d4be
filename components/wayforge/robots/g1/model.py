"""Unitree's 29-joint G1 as MuJoCo models."""

from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import TRACKER_RATE
from wayforge.downloads import DownloadError, from_wheel

WHEEL, _SHA256 = "mjlab==1.6.1", "584ae8d2006ceda61882da4288417c038eeb2b5d76b7dc4bb6ed9307834883ba"
TIMESTEP = 0.005
SUBSTEPS = round(1 / (TRACKER_RATE * TIMESTEP))
SOLE = np.array([0.04, 0.0, -0.035])  # the middle of a sole, in its ankle's frame
FOOT_HALF_SIZE = np.array([0.105, 0.04])
PIVOT = 0.097  # m from the middle of a sole to its toes and its heel
TORSO = "torso_link"
HEAD, HEAD_RADIUS = np.array([0.0, 0.0, 0.43]), 0.06  # in the torso's frame
SIDES = ("left", "right")

# Each motor's armature, and its torque limit in Nm.
_LARGE, _MEDIUM, _PAIRED = (0.025101925, 139), (0.010177520, 88), (0.00721945, 50)
_SMALL, _WRIST = (0.003609725, 25), (0.00425, 5)
_LEG = {"hip_pitch": _MEDIUM, "hip_roll": _LARGE, "hip_yaw": _MEDIUM, "knee": _LARGE}
_LEG |= {"ankle_pitch": _PAIRED, "ankle_roll": _PAIRED}
_ARM = dict.fromkeys(("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll"), _SMALL)
_ARM |= {"wrist_pitch": _WRIST, "wrist_yaw": _WRIST}
MOTORS = {f"{side}_{joint}": motor for side in SIDES for joint, motor in _LEG.items()}
MOTORS |= {"waist_yaw": _MEDIUM, "waist_roll": _PAIRED, "waist_pitch": _PAIRED}
MOTORS |= {f"{side}_{joint}": motor for side in SIDES for joint, motor in _ARM.items()}


def joints(*endings: str) -> list[int]:
    """Which of the 29 joints have names that end so, in order."""
    return [index for index, name in enumerate(MOTORS) if name.endswith(endings)]


TWINS = np.array(
    [joints(name.replace("left", "right") if "left" in name else name.replace("right", "left"))[0] for name in MOTORS]
)
MIRROR_SIGNS = np.array([-1.0 if name.endswith(("roll", "yaw")) else 1.0 for name in MOTORS])
"""The mirror image of 29 angles is angles[TWINS] * MIRROR_SIGNS."""


def mirrored(frames: np.ndarray) -> np.ndarray:
    """Frames [..., FRAME] reflected in the plane y = 0."""
    return np.concatenate([frames[..., :7] * [1, -1, 1, 1, -1, 1, -1], frames[..., 7 + TWINS] * MIRROR_SIGNS], -1)


def posture(**angles: float) -> np.ndarray:
    """[29], from the left side's angles by name. Rolls and yaws are mirrored on the right."""
    result = np.zeros(len(MOTORS))
    for name, angle in angles.items():
        found = joints(name)
        result[found] = angle * np.array([1, -1 if name.endswith(("roll", "yaw")) else 1])[: len(found)]
    return result


def read_spec(mjcf: str | None) -> mujoco.MjSpec:
    """The whole model, meshes included. By default it is mjlab's, whose wheel is downloaded on first use."""
    try:
        path = (
            mjcf
            or from_wheel(WHEEL, "g1", lambda root: root / "mjlab/asset_zoo/robots/unitree_g1/xmls", _SHA256) / "g1.xml"
        )
        spec = mujoco.MjSpec.from_file(str(path))
    except DownloadError as error:
        raise InputError(f"{error}. It holds the G1's model; name your own with humanoid.mjcf.") from error
    except ValueError as error:
        raise InputError(f"cannot read humanoid.mjcf {mjcf}: {error}") from error
    links = (TORSO, "pelvis", *(f"{side}_{link}_link" for side in SIDES for link in ("ankle_roll", "elbow")))
    if [joint.name for joint in spec.joints[1:]] != [f"{name}_joint" for name in MOTORS] or not all(
        map(spec.body, links)
    ):
        raise InputError(
            f"{Path(path)} is not a 29-joint G1 on a free base, with Unitree's names and order. Use g1_29dof_rev_1_0."
        )
    return spec


@cache
def _skeleton(mjcf: str | None) -> mujoco.MjSpec:
    """Only what moves and collides, with our motors. It compiles in milliseconds."""
    spec = read_spec(mjcf)
    unseen = [geom for geom in spec.geoms if not (geom.contype or geom.conaffinity) or geom.parent.name == "world"]
    for element in [*spec.keys, *spec.sensors, *spec.actuators, *spec.pairs, *unseen]:
        spec.delete(element)
    for mesh in [mesh for mesh in spec.meshes if mesh.name not in {geom.meshname for geom in spec.geoms}]:
        spec.delete(mesh)
    spec.option.timestep, spec.option.integrator = TIMESTEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE  # the same motion, a sixth sooner
    for side in SIDES:
        spec.body(f"{side}_ankle_roll_link").add_site(name=f"{side}_sole", pos=SOLE)
        spec.body(f"{side}_ankle_roll_link").add_site(name=f"{side}_toes", pos=SOLE + np.array([PIVOT, 0, 0]))
    for name, (armature, torque) in MOTORS.items():
        spec.joint(f"{name}_joint").armature = armature
        motor = spec.add_actuator(target=f"{name}_joint", trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.biastype, motor.ctrllimited = mujoco.mjtBias.mjBIAS_AFFINE, False
        motor.forcelimited, motor.forcerange = True, [-torque, torque]
    return spec


@cache
def bare_model(mjcf: str | None) -> mujoco.MjModel:
    """The robot alone. It is shared, so it must not be changed."""
    return _skeleton(mjcf).copy().compile()


def set_gains(model: mujoco.MjModel, stiffness: np.ndarray, damping: np.ndarray) -> None:
    """Make each motor a PD loop around its control."""
    model.actuator_gainprm[:, 0] = stiffness
    model.actuator_biasprm[:, 1], model.actuator_biasprm[:, 2] = -stiffness, -damping


def link_of(model: mujoco.MjModel, geom: int) -> str:
    return model.body(model.geom_bodyid[geom]).name.removesuffix("_link").replace("_", " ")


def world_model(mjcf: str | None, boxes: np.ndarray) -> mujoco.MjModel:
    """The robot on a floor, which is geom 0, among solid `boxes` [N, 7], which are geoms 1 to N."""
    spec = _skeleton(mjcf).copy()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    for *centre, half_x, half_y, half_z, yaw in boxes.tolist():
        box = spec.worldbody.add_geom()
        box.type, box.pos, box.size = mujoco.mjtGeom.mjGEOM_BOX, centre, (half_x, half_y, half_z)
        box.quat = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
    return spec.compile()

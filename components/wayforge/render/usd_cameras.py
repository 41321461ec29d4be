"""A rig as USD cameras."""

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom

from wayforge.contracts.cameras import Rig
from wayforge.render.renderer import Views, rig_views
from wayforge.render.shading import NEAR

CLIPPING = (NEAR, 10_000.0)  # m
APERTURE = 36.0  # the film's width; only its ratio to the focal length matters
_LENS = "omni:lensdistortion"


def camera_matrices(views: Views) -> np.ndarray:
    """[N, 4, 4]: each camera's transform as USD has it. Vectors are rows, and a camera looks down -z with y up."""
    matrices = np.tile(np.eye(4), (len(views.positions), 1, 1))
    matrices[:, :3, :3], matrices[:, 3, :3] = (views.axes * [1, -1, -1]).transpose(0, 2, 1), views.positions
    return matrices


def add_cameras(stage: Usd.Stage, path: str, rig: Rig, pose: np.ndarray) -> None:
    """A body frame at `pose` (x, y, yaw), with the rig's cameras as its children."""
    robot, film = UsdGeom.Xform.Define(stage, path), APERTURE / rig.width
    robot.AddTranslateOp().Set(Gf.Vec3d(float(pose[0]), float(pose[1]), 0))
    robot.AddRotateZOp().Set(float(np.degrees(pose[2])))
    matrices = camera_matrices(rig_views(rig, np.zeros((1, 3))))
    for name, matrix, (focal, cx, cy) in zip(rig.names, matrices, rig.intrinsics.tolist(), strict=True):
        camera = UsdGeom.Camera.Define(stage, f"{path}/{name}")
        camera.AddTransformOp().Set(Gf.Matrix4d(matrix))
        camera.CreateClippingRangeAttr(Gf.Vec2f(*CLIPPING))
        camera.CreateFocalLengthAttr(focal * film)
        camera.CreateHorizontalApertureAttr(rig.width * film)
        camera.CreateVerticalApertureAttr(rig.height * film)
        camera.CreateHorizontalApertureOffsetAttr((rig.width / 2 - cx) * film)
        camera.CreateVerticalApertureOffsetAttr((cy - rig.height / 2) * film)

        # Isaac ignores aperture offsets, and takes the principal point from a schema of its own.
        prim, types = camera.GetPrim(), Sdf.ValueTypeNames
        prim.AddAppliedSchema("OmniLensDistortionOpenCvPinholeAPI")
        prim.CreateAttribute(f"{_LENS}:model", types.Token, custom=False).Set("opencvPinhole")
        size = prim.CreateAttribute(f"{_LENS}:opencvPinhole:imageSize", types.Int2, custom=False)
        size.Set(Gf.Vec2i(rig.width, rig.height))
        for key, pixels in (("fx", focal), ("fy", focal), ("cx", cx), ("cy", cy)):
            prim.CreateAttribute(f"{_LENS}:opencvPinhole:{key}", types.Float, custom=False).Set(pixels)

"""A mesh's colours and textures as UsdPreviewSurface materials."""

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade, Vt

_TYPES = Sdf.ValueTypeNames
_ROUGHNESS = 0.8


def linear(colour: np.ndarray) -> np.ndarray:
    """sRGB from 0 to 255, as the linear values from 0 to 1 in which USD states colours."""
    share = colour / 255
    return np.where(share <= 0.04045, share / 12.92, ((share + 0.055) / 1.055) ** 2.4)


class Materials:
    """One for each texture and tint. All untextured faces share one more, which reads their `displayColor`."""

    def __init__(self, stage: Usd.Stage, scope: str, textures: list[str]) -> None:
        self._stage, self._scope, self._textures = stage, scope, textures

    def paint(self, shape: UsdGeom.Mesh, uv: np.ndarray, texture: np.ndarray, colour: np.ndarray) -> None:
        """The arrays are those of `world.scene.Mesh`, for the faces of `shape`."""
        shape.CreateDisplayColorPrimvar(UsdGeom.Tokens.uniform).Set(
            Vt.Vec3fArray.FromNumpy(linear(colour).astype(np.float32))
        )
        st = (uv.reshape(-1, 2) * [1, -1] + [0, 1]).astype(np.float32)  # USD's t runs up the picture
        UsdGeom.PrimvarsAPI(shape).CreatePrimvar("st", _TYPES.TexCoord2fArray, UsdGeom.Tokens.faceVarying).Set(
            Vt.Vec2fArray.FromNumpy(st)
        )
        looks, look_of = np.unique(
            np.column_stack([texture, colour * (texture >= 0)[:, None]]), axis=0, return_inverse=True
        )
        binding = UsdShade.MaterialBindingAPI.Apply(shape.GetPrim())
        if len(looks) == 1:
            binding.Bind(self._material(looks[0, 0], looks[0, 1:]))
            return
        for number, look in enumerate(looks):
            material, faces = self._material(look[0], look[1:]), np.flatnonzero(look_of == number).astype(np.int32)
            subset = binding.CreateMaterialBindSubset(material.GetPrim().GetName(), Vt.IntArray.FromNumpy(faces))
            UsdShade.MaterialBindingAPI.Apply(subset.GetPrim()).Bind(material)
        binding.SetMaterialBindSubsetsFamilyType(UsdGeom.Tokens.partition)

    def _material(self, texture: int, tint: np.ndarray) -> UsdShade.Material:
        name = "plain" if texture < 0 else f"texture_{texture}_{tint.astype(np.uint8).tobytes().hex()}"
        path = f"{self._scope}/{name}"
        if known := UsdShade.Material.Get(self._stage, path):
            return known
        material = UsdShade.Material.Define(self._stage, path)
        diffuse = self._primvar(path, "displayColor", 3) if texture < 0 else self._picture(path, texture, tint)
        surface = self._shader(f"{path}/surface", "UsdPreviewSurface")
        surface.CreateInput("diffuseColor", _TYPES.Color3f).ConnectToSource(diffuse)
        surface.CreateInput("roughness", _TYPES.Float).Set(_ROUGHNESS)
        material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
        return material

    def _picture(self, material: str, texture: int, tint: np.ndarray) -> UsdShade.Output:
        picture = self._shader(f"{material}/picture", "UsdUVTexture")
        picture.CreateInput("file", _TYPES.Asset).Set(self._textures[texture])
        picture.CreateInput("st", _TYPES.Float2).ConnectToSource(self._primvar(material, "st", 2))
        picture.CreateInput("scale", _TYPES.Float4).Set(Gf.Vec4f(*linear(tint), 1))
        for name, value in (("wrapS", "repeat"), ("wrapT", "repeat"), ("sourceColorSpace", "sRGB")):
            picture.CreateInput(name, _TYPES.Token).Set(value)
        return picture.CreateOutput("rgb", _TYPES.Float3)

    def _primvar(self, material: str, name: str, size: int) -> UsdShade.Output:
        reader = self._shader(f"{material}/{name}", f"UsdPrimvarReader_float{size}")
        reader.CreateInput("varname", _TYPES.String).Set(name)
        return reader.CreateOutput("result", _TYPES.Find(f"float{size}"))

    def _shader(self, path: str, kind: str) -> UsdShade.Shader:
        shader = UsdShade.Shader.Define(self._stage, path)
        shader.CreateIdAttr(kind)
        return shader

"""The colours and textures of USD surfaces: UsdPreviewSurface, and `displayColor` where there is none."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pxr import Ar, Sdf, Usd, UsdGeom, UsdShade

from wayforge.world.importers.nodes import GREY
from wayforge.world.importers.usd_layers import is_inside
from wayforge.world.importers.usd_shapes import FIRST, Shape


class _Look(NamedTuple):
    colour: Any = None
    """Linear. None leaves it to the primvar."""
    primvar: str = "displayColor"
    picture: Any = None
    coordinates: str = "st"
    placing: np.ndarray = np.eye(3, 2)
    """From (s, t, 1) to the picture's own s and t."""


class Looks:
    def __init__(self, folder: Path) -> None:
        self.missing = set[str]()
        """Textures that could not be read from `folder`."""
        self._folder, self._looks, self._pictures = folder, dict[Sdf.Path, _Look](), dict[str, Any]()

    def paint(self, prim: Usd.Prim, shape: Shape) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, Any]]:
        """For each material: which triangles [T] have it, their texture coordinates and colours, and its picture."""
        primvars, left = UsdGeom.PrimvarsAPI(prim), np.ones(len(shape.faces), bool)
        subsets = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
        for holder, faces in [*((own.GetPrim(), own.GetIndicesAttr().Get(FIRST)) for own in subsets), (prim, None)]:
            own = left.copy() if holder == prim else left & np.isin(shape.faces[:, 0], np.array(faces or ()))
            if not own.any():
                continue
            left &= ~own
            look, part = self._look_of(holder), Shape(shape.points, *(index[own] for index in shape[1:]))
            st = part.spread(primvars.FindPrimvarWithInheritance(look.coordinates)) if look.picture else None
            uv, colour = np.zeros((own.sum(), 3, 2), np.float32), look.colour
            if st is not None:
                uv[:] = (st[..., :2] @ look.placing[:2] + look.placing[2]) * [1, -1] + [0, 1]
            if (
                colour is None
                and (painted := part.spread(primvars.FindPrimvarWithInheritance(look.primvar))) is not None
            ):
                colour = painted[..., :3].mean(1)
            colours = np.broadcast_to(GREY if colour is None else _srgb(colour), (len(uv), 3)).astype(np.uint8)
            yield own, uv, colours, look.picture

    def _look_of(self, prim: Usd.Prim) -> _Look:
        material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
        if not material:
            return _Look()
        if material.GetPath() not in self._looks:
            self._looks[material.GetPath()] = self._read(material.ComputeSurfaceSource()[0])
        return self._looks[material.GetPath()]

    def _read(self, surface: UsdShade.Shader) -> _Look:
        if not surface or surface.GetShaderId() != "UsdPreviewSurface":
            return _Look()
        source = _feeding(surface, "diffuseColor")
        if not source:
            return _Look(_value(surface, "diffuseColor", None))
        if source.GetShaderId() != "UsdUVTexture":
            return _Look(primvar=str(_value(source, "varname", "displayColor")))
        if (picture := self._picture(_value(source, "file", None))) is None:
            return _Look()
        reader, placing = _feeding(source, "st"), np.eye(3, 2)
        if reader and reader.GetShaderId() == "UsdTransform2d":
            turn = np.radians(_value(reader, "rotation", 0))
            turned = np.array([(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])
            scale, shift = _value(reader, "scale", (1, 1)), _value(reader, "translation", (0, 0))
            reader, placing = _feeding(reader, "in"), np.vstack([np.diag(np.array(scale)) @ turned, shift])
        coordinates = str(_value(reader, "varname", "st")) if reader else "st"
        return _Look(np.array(_value(source, "scale", (1, 1, 1)))[:3], "", picture, coordinates, placing)

    def _picture(self, asset: Any) -> Any:
        if not isinstance(asset, Sdf.AssetPath) or not asset.path:
            return None
        found = asset.resolvedPath
        if found not in self._pictures:
            self._pictures[found] = None
            if is_inside(found, self._folder) and (opened := Ar.GetResolver().OpenAsset(Ar.ResolvedPath(found))):
                with suppress(OSError, Image.DecompressionBombError):
                    self._pictures[found] = Image.open(io.BytesIO(opened.GetBuffer()))
        if self._pictures[found] is None:
            self.missing.add(asset.path)
        return self._pictures[found]


def _producer(shader: UsdShade.Shader, name: str) -> Usd.Attribute | None:
    """What gives an input its value, through any connections and material interfaces."""
    own = shader.GetInput(name)
    return next(iter(own.GetValueProducingAttributes()), None) if own else None


def _feeding(shader: UsdShade.Shader, name: str) -> UsdShade.Shader | None:
    attribute = _producer(shader, name)
    return UsdShade.Shader(attribute.GetPrim()) if attribute and UsdShade.Output.IsOutput(attribute) else None


def _value(shader: UsdShade.Shader, name: str, default: Any) -> Any:
    attribute = _producer(shader, name)
    value = attribute.Get(FIRST) if attribute else None
    return default if value is None else value


def _srgb(linear: Any) -> np.ndarray:
    share = np.nan_to_num(np.array(linear, float)).clip(0, 1)
    return np.rint(255 * np.where(share <= 0.0031308, 12.92 * share, 1.055 * share ** (1 / 2.4) - 0.055))

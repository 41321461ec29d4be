"""USD stages: what a renderer would draw of them at their first time."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pxr import Kind, Tf, Usd, UsdGeom

from wayforge.contracts.errors import InputError
from wayforge.world.importers.nodes import MAX_TRIANGLES, Model, Node, Part, assemble, grain_of
from wayforge.world.importers.usd_layers import open_stage
from wayforge.world.importers.usd_looks import Looks
from wayforge.world.importers.usd_shapes import FIRST, shape_of
from wayforge.world.scene import Named

_CHILDREN = Usd.TraverseInstanceProxies(Usd.PrimDefaultPredicate)
# Prototypes are often kept under an `over` or a class, so that they are not drawn where they stand.
_PROTOTYPE_CHILDREN = Usd.TraverseInstanceProxies(Usd.PrimIsActive & Usd.PrimIsLoaded & Usd.PrimHasDefiningSpecifier)


def read_usd(path: Path) -> Model:
    try:
        stage = open_stage(path.parent.resolve() / path.name)
        walk = _Walk(path.parent.resolve())
        roots = stage.GetPseudoRoot().GetFilteredChildren(_CHILDREN)
        model = assemble(_within_limit(part for prim in roots for part in walk.parts(prim, np.eye(4), Node(()))))
    except Tf.ErrorException as error:
        cause = " ".join(error.args[0].commentary.split()) if error.args else error
        raise InputError(
            f"it cannot be parsed ({cause!s:.200}). It may be cut short; export or copy it again."
        ) from error
    if walk.looks.missing:
        missing = ", ".join(sorted(walk.looks.missing))
        warnings.warn(f"{path}: {missing} not readable in its folder; drawn without", stacklevel=2)
    if walk.skipped:
        warnings.warn(f"{path}: its {', '.join(sorted(walk.skipped))} prims are left out; mesh them", stacklevel=2)
    return model._replace(
        up=UsdGeom.GetStageUpAxis(stage).lower() if stage.HasAuthoredMetadata("upAxis") else None,
        metres=UsdGeom.GetStageMetersPerUnit(stage) if UsdGeom.StageHasAuthoredMetersPerUnit(stage) else None,
        rooms=tuple(walk.rooms),
        grain=walk.grain,
    )


def _within_limit(parts: Iterator[Part]) -> list[Part]:
    """Stops early, since a small file can instance more than memory holds."""
    kept, count = [], 0
    for part in parts:
        kept.append(part)
        if (count := count + len(part.triangles)) > MAX_TRIANGLES:
            raise InputError(f"it has over {MAX_TRIANGLES:,} triangles, which is the limit. Decimate or crop it.")
    return kept


class _Walk:
    def __init__(self, folder: Path) -> None:
        self.looks, self.rooms, self.skipped = Looks(folder), list[Named](), set[str]()
        self.grain = 0.0

    def parts(self, prim: Usd.Prim, parent: np.ndarray, node: Node, instancers: tuple = ()) -> Iterator[Part]:
        """All that is drawn of a prim and under it. Matrices act on rows, as USD's do."""
        imageable, xformable = UsdGeom.Imageable(prim), UsdGeom.Xformable(prim)
        if imageable and (
            imageable.GetVisibilityAttr().Get(FIRST) == "invisible"
            or imageable.GetPurposeAttr().Get() in ("guide", "proxy")
        ):
            return
        matrix, node = parent, _descend(node, prim)
        if xformable:
            local = np.array(xformable.GetLocalTransformation(FIRST))
            matrix = local if xformable.GetResetXformStack() else local @ parent
        if (room := _label(prim, "room")) and (bounds := prim.GetAttribute("wayforge:bounds").Get()):
            self.rooms.append(Named(room, tuple(bounds)))
        if prim.IsA(UsdGeom.PointInstancer):
            yield from self._instances(UsdGeom.PointInstancer(prim), matrix, node, instancers)
            return
        if shape := shape_of(prim):
            triangles = (shape.points @ matrix[:3, :3] + matrix[3, :3])[shape.vertices]
            self.grain = max(self.grain, grain_of(shape.points, matrix))
            for own, uv, colour, picture in self.looks.paint(prim, shape):
                yield Part(node, triangles[own], uv, colour, picture)
        elif prim.IsA(UsdGeom.Gprim) and not prim.IsA(UsdGeom.Mesh):
            self.skipped.add(prim.GetTypeName())
        for child in prim.GetFilteredChildren(_PROTOTYPE_CHILDREN if instancers else _CHILDREN):
            yield from self.parts(child, matrix, node, instancers)

    def _instances(
        self, instancer: UsdGeom.PointInstancer, matrix: np.ndarray, node: Node, instancers: tuple
    ) -> Iterator[Part]:
        """Each instance is an object, named for its prototype."""
        path, indices = instancer.GetPath(), instancer.GetProtoIndicesAttr().Get(FIRST) or ()
        prims = [instancer.GetPrim().GetPrimAtPath(target) for target in instancer.GetPrototypesRel().GetTargets()]
        time = Usd.TimeCode(next(iter(instancer.GetPositionsAttr().GetTimeSamples()), 0.0))
        places = instancer.ComputeInstanceTransformsAtTime(
            time, time, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        if path in instancers or not all(prims) or len(places) != len(indices):
            raise InputError(f"the instances of {path} do not match its prototypes. Export it again.")
        prototypes = [_within_limit(self.parts(prim, np.eye(4), Node(()), (*instancers, path))) for prim in prims]
        shown = instancer.ComputeMaskAtTime(time) or [True] * len(indices)
        for number in np.flatnonzero(shown).tolist():
            placed, stem = np.array(places[number]) @ matrix, (*node.path, str(number))
            for part in prototypes[indices[number]]:
                own = part.node._replace(path=stem + part.node.path, whole=len(stem) + (part.node.whole or 1))
                yield part._replace(node=own, triangles=part.triangles @ placed[:3, :3] + placed[3, :3])


def _descend(node: Node, prim: Usd.Prim) -> Node:
    """A labelled prim, a component or an instance is one object. A root is the scene, whatever it says."""
    path = (*node.path, prim.GetName())
    if label := _label(prim, "class"):
        return Node(path, len(path), label, _label(prim, "colour"))
    whole = prim.IsInstance() or (node.path and Kind.Registry.IsA(Usd.ModelAPI(prim).GetKind(), "component"))
    return node._replace(path=path, whole=node.whole or (len(path) if whole else 0))


def _label(prim: Usd.Prim, taxonomy: str) -> str:
    attribute = prim.GetAttribute(f"semantics:labels:{taxonomy}")
    return next(iter((attribute and attribute.Get(FIRST)) or ()), "").replace("_", " ").lower()

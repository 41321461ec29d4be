"""Opens a USD stage, once it is sure that composing it reads nothing outside its folder."""

from pathlib import Path

from pxr import Ar, Sdf, Usd

from wayforge.contracts.errors import InputError

_FLATTEN = "Collect or flatten the stage into one folder."


def is_inside(asset: str, folder: Path) -> bool:
    """Whether an anchored asset path names a file in `folder`, or a member of a package there."""
    outer = Path(Ar.SplitPackageRelativePathOuter(asset)[0])
    return outer.is_absolute() and outer.resolve().is_relative_to(folder) and outer.is_file()


def open_stage(path: Path) -> Usd.Stage:
    pending, layers = [str(path)], dict[str, Sdf.Layer]()
    while pending:
        if (identifier := pending.pop()) in layers:
            continue
        layer = layers[identifier] = Sdf.Layer.FindOrOpen(identifier)
        if not layer:
            raise InputError(f"its layer {identifier} cannot be opened. Export or copy it again.")
        _refuse_clips(layer)
        for written in filter(None, layer.GetCompositionAssetDependencies()):
            anchored = layer.ComputeAbsolutePath(written)
            # An expression becomes a path only as the stage is composed.
            if "`" in written or not is_inside(anchored, path.parent):
                raise InputError(f"it refers to {written}, which is not in its folder. {_FLATTEN}")
            if Sdf.FileFormat.FindByExtension(anchored):
                pending.append(anchored)
    stage = Usd.Stage.Open(layers[str(path)])
    for error in stage.GetCompositionErrors():
        if ".mtlx" not in str(error):  # a material, whose loss changes no shape
            raise InputError(f"a part of it cannot be composed ({error!s:.300}). {_FLATTEN}")
    return stage


def _refuse_clips(layer: Sdf.Layer) -> None:
    """Value clips name files by template, and open them only when a value is read."""
    prims = list(layer.rootPrims)
    while prims:
        prim = prims.pop()
        if prim.HasInfo("clips"):
            raise InputError(f"{prim.path} has value clips, which are not read. {_FLATTEN}")
        prims += prim.nameChildren
        prims += [variant.primSpec for choice in prim.variantSets for variant in choice.variants]

"""What trimesh would pass over in a glTF file: it is spelt out for it, or refused by name."""

import base64
import json
import struct
from collections.abc import Callable

import numpy as np

from wayforge.contracts.errors import InputError

EMBEDDED = "\0chunk"  # the name that a GLB's own buffer is given
_INSTANCING, _MOST_INSTANCES, _FLOAT, _FAN = "EXT_mesh_gpu_instancing", 200_000, 5126, 6
_LOOKS_ALONE = "KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_"
_READ = _INSTANCING, "KHR_draco_mesh_compression", "KHR_mesh_quantization"
_PLAINLY = "Export it again without that, as Blender does by default."


def unpack(content: bytes) -> tuple[dict, bytes]:
    """The header of a glTF or GLB file, and a GLB's buffer."""
    if not content.startswith(b"glTF"):
        return json.loads(content), b""
    (length,) = struct.unpack_from("<I", content, 12)
    header = json.loads(content[20 : 20 + length])
    for buffer in header.get("buffers", [])[:1]:
        buffer.setdefault("uri", EMBEDDED)
    return header, content[28 + length :]


def refuse_unread(header: dict) -> None:
    for name in header.get("extensionsRequired", ()):
        if name not in _READ and not name.startswith(_LOOKS_ALONE):
            raise InputError(f"it needs the extension {name:.60}. {_PLAINLY}")
    for primitive in (own for mesh in header.get("meshes", ()) for own in mesh["primitives"]):
        positions = header["accessors"][primitive["attributes"]["POSITION"]]
        faults = {"triangle fans": primitive.get("mode") == _FAN, "sparse positions": "sparse" in positions}
        for fault, found in (faults | {"normalised positions": positions.get("normalized")}).items():
            if found:
                raise InputError(f"it has {fault}. {_PLAINLY}")


def see_through(header: dict) -> list[str]:
    """The names of materials that are glass."""
    return [
        material.get("name", "unnamed")
        for material in header.get("materials", ())
        if material.get("extensions", {}).get("KHR_materials_transmission", {}).get("transmissionFactor", 0) > 0.5
        or (
            material.get("alphaMode") == "BLEND"
            and material.get("pbrMetallicRoughness", {}).get("baseColorFactor", [1] * 4)[3] < 0.6
        )
    ]


def spell_out_instances(header: dict, read: Callable[[str], bytes]) -> None:
    """Give each instance a node of its own. `read` fetches a buffer's file."""
    nodes, buffers = header.get("nodes", []), dict[int, bytes]()
    instanced = [node for node in nodes if _INSTANCING in node.get("extensions", {})]
    poses = [node["extensions"].pop(_INSTANCING)["attributes"] for node in instanced]
    if sum(header["accessors"][min(pose.values())]["count"] for pose in poses) > _MOST_INSTANCES:
        raise InputError(f"it has over {_MOST_INSTANCES:,} instances, which is the limit. Crop it.")

    def rows(index: int, width: int) -> list[list[float]]:
        accessor = header["accessors"][index]
        if accessor["componentType"] != _FLOAT or "sparse" in accessor:
            raise InputError(f"its instances' poses are quantised or sparse. {_PLAINLY}")
        view = header["bufferViews"][accessor["bufferView"]]
        if (number := view["buffer"]) not in buffers:
            uri = header["buffers"][number]["uri"]
            buffers[number] = base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else read(uri)
        start, stride = view.get("byteOffset", 0) + accessor.get("byteOffset", 0), view.get("byteStride", 4 * width)
        return np.ndarray((accessor["count"], width), "<f4", buffers[number], start, (stride, 4)).tolist()

    for node, pose in zip(instanced, poses, strict=True):
        widths, mesh = {"translation": 3, "rotation": 4, "scale": 3}, node.pop("mesh")
        columns = {key: rows(pose[key.upper()], width) for key, width in widths.items() if key.upper() in pose}
        for copy in zip(*columns.values(), strict=True):
            node.setdefault("children", []).append(len(nodes))
            name = f"{node.get('name', 'mesh')}.{len(nodes):03d}"
            nodes.append({"name": name, "mesh": mesh, **dict(zip(columns, copy, strict=True))})

"""`wayforge scene`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Json

if TYPE_CHECKING:
    from wayforge.contracts.robot import Body

app = typer.Typer(help="Import a scene, look at it, and plan in it.", no_args_is_help=True)
Source = Annotated[
    str, typer.Argument(metavar="DIR", help="An imported scene's folder, or a generated one such as home:7.")
]
Radius = Annotated[float, typer.Option(min=0, max=1.5, help="The robot's radius, in metres.")]
Height = Annotated[float, typer.Option(min=0.1, max=3, help="The robot's height, in metres.")]
Point = Annotated[tuple[float, float], typer.Option(metavar="X Y")]


def _body(radius: float, height: float) -> "Body":
    from wayforge.contracts.robot import Body

    try:
        return Body(max(radius, 0.05), height)
    except ValueError as error:
        raise InputError(f"--radius {radius:g} and --height {height:g}: {error}.") from error


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="A glTF, GLB or OBJ mesh, a ROS map's YAML, or a MovingAI .map.")],
    out: Annotated[Path, typer.Option(help="The scene folder to write.")],
    units: Annotated[Literal["m", "cm", "mm", "in"] | None, typer.Option(help="A mesh's units, if not metres.")] = None,
    up: Annotated[
        Literal["y", "z"] | None, typer.Option(help="A mesh's up axis, if its shape does not show it.")
    ] = None,
    radius: Radius = 0.2,
    height: Height = 0.8,
) -> None:
    """Convert a building or a map into a scene folder."""
    from wayforge.world.importers.scene_file import import_scene
    from wayforge.world.scene import save_scene

    scene = import_scene(file, _body(radius, height), units, up)
    grid = scene.walkability(height)
    save_scene(scene, out)
    rows, columns = grid.cells.shape
    size = f"{columns * grid.resolution:.1f} x {rows * grid.resolution:.1f} m"
    reach = f"{grid.largest_space(radius):.1f} square metres that the robot can reach"
    print(f"{out}: {size}, {len(scene.mesh.triangles):,} triangles, {reach}.")


@app.command()
def show(
    source: Source,
    out: Annotated[Path, typer.Option(help="The picture to write.")],
    radius: Radius = 0.2,
    height: Height = 0.8,
) -> None:
    """Draw where the robot fits, and what its cameras would see."""
    from wayforge.evaluation.pictures import scene_picture
    from wayforge.tasks.site import Site

    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out {out} must end in .png or .jpg.")
    picture = scene_picture(Site(source, _body(radius, height), threads=0))
    out.parent.mkdir(parents=True, exist_ok=True)
    picture.save(out)
    print(out)


@app.command()
def plan(
    source: Source,
    start: Point,
    goal: Point,
    radius: Radius = 0.2,
    height: Height = 0.8,
    keep_clear: Annotated[
        bool, typer.Option("--keep-clear", help="Trade length for room, as the expert does.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find the shortest route that touches nothing."""
    import numpy as np

    from wayforge.planning.astar import CLEARANCE_WEIGHT, plan_route, route_length
    from wayforge.world.sources import open_scene

    grid = open_scene(source).walkability(height)
    try:
        route = plan_route(grid, np.array(start), np.array(goal), radius, CLEARANCE_WEIGHT * keep_clear)
    except InputError as error:
        raise InputError(f"in {source}, {error}") from error
    if as_json:
        print(json.dumps({"length_m": route_length(route), "path": route.tolist()}))
    else:
        print(f"{route_length(route):.2f} m", *(f"{x:.3f} {y:.3f}" for x, y in route), sep="\n")

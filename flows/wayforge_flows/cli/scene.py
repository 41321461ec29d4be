"""`wayforge scene`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Json

if TYPE_CHECKING:
    from wayforge.contracts.cameras import Rig
    from wayforge.contracts.robot import Body
    from wayforge.world.check import Finding

app = typer.Typer(help="Import a scene, check it, look at it, plan in it, and export it.", no_args_is_help=True)
Source = Annotated[
    str, typer.Argument(metavar="DIR", help="An imported scene's folder, or a generated one such as home:7.")
]
Radius = Annotated[float, typer.Option(min=0, max=1.5, help="The robot's radius, in metres.")]
Height = Annotated[float, typer.Option(min=0.1, max=3, help="The robot's height, in metres.")]
Point = Annotated[tuple[float, float], typer.Option(metavar="X Y")]
Robot = Annotated[
    str | None, typer.Option(metavar="PROFILE", help="The robot whose cameras to use, if not the default rig.")
]
Axis = Literal["y", "z", "-y", "-z"] | None
_CHECKED_POSES, _LISTED = 4, 3
_FIXES = {
    "uneven": "Only one level is navigated. Level the mesh, or flatten its floor.",
    "holes": "Fill the floor's holes.",
    "disconnected": "Open the doors between the spaces, or cover the unwanted ones with --keep-out.",
    "misaligned": "Look at `wayforge scene show`, and correct --up, --scale, --transform, --yaw or --shift.",
}


def _for_splats(text: str) -> Any:
    return typer.Option(help=f"Splats: {text}")


def body_of(radius: float, height: float) -> "Body":
    from wayforge.contracts.robot import Body

    try:
        return Body(max(radius, 0.05), height)
    except ValueError as error:
        raise InputError(f"--radius {radius:g} and --height {height:g}: {error}.") from error


def _robot(profile: str | None) -> tuple["Rig", "Body"]:
    from wayforge.contracts.cameras import Rig
    from wayforge.contracts.robot import Body
    from wayforge.robots.profile import read_profile

    if profile is None:
        return Rig(), Body()
    robot = read_profile(profile)
    return robot.rig, robot.body


def _check_picture(out: Path) -> None:
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out {out} must end in .png or .jpg.")


def _report(findings: list["Finding"]) -> list[str]:
    """A line for each of the largest of each flaw, and a count of the rest."""
    lines = []
    for flaw in dict.fromkeys(finding.flaw for finding in findings):
        own = [finding for finding in findings if finding.flaw == flaw]
        lines += [f"{'fault' if one.serious else 'note'}, {flaw}: {one.message}" for one in own[:_LISTED]]
        if own[_LISTED:]:
            lines.append(f"and {len(own) - _LISTED:,} more, which `wayforge scene check --json` lists.")
        if own[0].serious:
            lines.append(_FIXES[flaw])
    return lines


@app.command("import")
def import_(
    file: Annotated[
        Path,
        typer.Argument(help="A glTF, GLB, OBJ or USD scene, a PLY of splats, a ROS map's YAML, or a MovingAI .map."),
    ],
    out: Annotated[Path, typer.Option(help="The scene folder to write.")],
    units: Annotated[
        Literal["m", "cm", "mm", "in"] | None, typer.Option(help="The file's units, if not metres.")
    ] = None,
    scale: Annotated[float | None, typer.Option(help="Metres in one unit of the file, in place of --units.")] = None,
    up: Annotated[Axis, typer.Option(help="The file's up axis, if it does not show. For Y down, -y.")] = None,
    floor: Annotated[
        float | None, typer.Option(help="The height in metres of the storey to navigate, if not the lowest.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="A YAML file that names objects, rooms and shops.")] = None,
    keep_out: Annotated[Path | None, typer.Option(help="A Nav2 keep-out mask's YAML.")] = None,
    outdoors: Annotated[bool, typer.Option("--outdoors", help="It is a street, a park or a yard.")] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="FLAW", help="Import it though it is uneven, has holes or is disconnected."),
    ] = None,
    collision: Annotated[Path | None, _for_splats("A mesh or a map of the same place.")] = None,
    collision_up: Annotated[Axis, _for_splats("That mesh's up axis.")] = None,
    collision_scale: Annotated[float | None, _for_splats("Metres in one unit of that mesh.")] = None,
    transform: Annotated[
        Path | None, _for_splats("A 4 x 4 matrix from the splats' frame to the collision file's.")
    ] = None,
    yaw: Annotated[float, _for_splats("Then turn the splats about the scene's origin, in radians.")] = 0.0,
    shift: Annotated[tuple[float, float, float], _for_splats("Then move them by X Y Z, in metres.")] = (0.0, 0.0, 0.0),
    radius: Radius = 0.2,
    height: Height = 0.8,
) -> None:
    """Convert a building, a scan or a map into a scene folder, and check it."""
    from wayforge.world.check import check_scene
    from wayforge.world.importers.alignment import Alignment
    from wayforge.world.importers.scene_file import Collision, import_scene
    from wayforge.world.scene import save_scene

    allowed = {flaw for flaws in allow or () for flaw in flaws.split(",")}
    if unknown := allowed - _FIXES.keys():
        raise InputError(f"--allow {min(unknown)} is no flaw. Choose from {', '.join(_FIXES)}.")
    if not collision and (collision_up or collision_scale is not None):
        raise InputError("--collision-up and --collision-scale describe --collision. Give it, or leave them out.")
    body, shape = body_of(radius, height), Collision(collision, collision_up, collision_scale) if collision else None
    scene = import_scene(
        file, body, units, up, scale=scale, collision=shape, alignment=Alignment(transform, yaw, shift),
        floor=floor, labels=labels, keep_out=keep_out, outdoors=outdoors,
    )  # fmt: skip
    findings = check_scene(scene, body)
    # Splats are aligned by looking at the imported scene, and a map is taken as it was drawn.
    allowed |= {"misaligned", "disconnected"} if scene.surveyed else {"misaligned"}
    if faults := [finding for finding in findings if finding.serious and finding.flaw not in allowed]:
        options = ",".join(dict.fromkeys(fault.flaw for fault in faults))
        raise InputError("\n".join([f"cannot import {file}:", *_report(faults), f"Or give --allow {options}."]))
    grid = scene.walkability(height)
    save_scene(scene, out)
    for line in _report(findings):
        typer.echo(line, err=True)
    rows, columns = grid.cells.shape
    size = f"{columns * grid.resolution:.1f} x {rows * grid.resolution:.1f} m"
    contents = (
        f"{len(scene.mesh.triangles):,} triangles, {sum(bool(item.name) for item in scene.objects):,} named objects"
    )
    contents += f", {len(scene.splats.positions):,} splats" if scene.splats else ""
    print(f"{out}: {size}, {contents}, {grid.largest_space(radius):.1f} square metres that the robot can reach.")


@app.command()
def check(source: Source, radius: Radius = 0.2, height: Height = 0.8, as_json: Json = False) -> None:
    """Find uneven floors, holes, disconnected space and misaligned splats. Exits 1 if any is a fault."""
    from wayforge.world.check import check_scene
    from wayforge.world.sources import open_scene

    findings = check_scene(open_scene(source), body_of(radius, height))
    passed = not any(finding.serious for finding in findings)
    if as_json:
        print(json.dumps({"passed": passed, "findings": [finding._asdict() for finding in findings]}))
    else:
        print(*_report(findings), f"{source} {'passes' if passed else 'fails'}.", sep="\n")
    raise typer.Exit(int(not passed))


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

    _check_picture(out)
    picture = scene_picture(Site(source, body_of(radius, height), threads=0))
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


@app.command()
def export(
    source: Source,
    out: Annotated[Path, typer.Option(help="The .usd, .usda, .usdc or .usdz file to write.")],
    robot: Robot = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a scene as USD, with materials, lights, labels, colliders and a robot's cameras."""
    from wayforge.render.usd import check_destination, export_usd
    from wayforge.tasks.site import Site

    check_destination(out, overwrite)
    rig, body = _robot(robot)
    site = Site(source, body)
    export_usd(site.scene, out, (rig, site.viewpoints(1)[0]), overwrite)
    contents = f"{len(site.scene.mesh.triangles):,} triangles, {len(site.scene.objects):,} objects"
    print(f"{out}: {contents}, cameras {', '.join(rig.names)}.")


@app.command()
def check_isaac(
    source: Source = "home:0",
    robot: Robot = None,
    out: Annotated[Path | None, typer.Option(help="A picture of both renderers' views, side by side.")] = None,
) -> None:
    """Compare Isaac Sim's depth and instance ids with the CPU renderer's. Exits 1 if they disagree."""
    from wayforge.render.agreement import LEAST_SHARE, compare
    from wayforge.render.renderer import Renderer, rig_views
    from wayforge.tasks.site import Site

    if out:
        _check_picture(out)
    rig, body = _robot(robot)
    site = Site(source, body, "isaac")
    isaac, views = site.renderer, rig_views(rig, site.viewpoints(_CHECKED_POSES))
    typer.echo("Waiting for Isaac Sim. Its first start can take ten minutes.", err=True)
    agreement = compare(Renderer(site.scene), views, isaac.render(views))
    print(f"depth         {agreement.depth:.1%} of pixels agree in the worst view (needs {LEAST_SHARE:.0%})")
    if (agreement.ours.instance >= 0).any():
        print(f"instance ids  {agreement.instance:.1%} of objects' pixels agree (needs {LEAST_SHARE:.0%})")
    else:
        print("instance ids  no object is in view")
    print(f"brightness    {agreement.brightness:.2f} times the CPU renderer's")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        agreement.picture().save(out)
    if agreement.faults:
        print(f"Isaac Sim disagrees in {' and '.join(agreement.faults)}. Do not use renderer=isaac until it agrees.")
        raise typer.Exit(1)
    print(f"Isaac Sim agrees in {len(views.positions)} views of {source}.")

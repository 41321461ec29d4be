"""`wayforge data`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Json

app = typer.Typer(help="Turn a robot's recordings into a dataset.", no_args_is_help=True)


@app.command("import")
def import_(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG ...", help="ROS 1 bags, MCAP, rosbag2, LeRobot, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The dataset folder to write.")],
    robot: Annotated[str | None, typer.Option(help="A profile. By default, what camera_info and TF say.")] = None,
    camera: Annotated[list[str] | None, typer.Option(help="An image topic, once for each camera.")] = None,
    odometry: Annotated[str | None, typer.Option(help="A topic, or TF's frames as 'odom->base_link'.")] = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(help="Put them all there. By default, the last ones named are held out."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Label recordings by where the robot went next, and validate them."""
    from dataclasses import asdict

    from wayforge.data.logs.importer import Importer, in_words
    from wayforge.robots.profile import read_profile
    from wayforge_flows.logs import check_and_preview

    profile = read_profile(robot) if robot else None
    importer = Importer(profile, camera or (), odometry, split, progress=lambda said: typer.echo(said, err=True))
    recordings = importer.run(logs, out, lambda folder: check_and_preview(folder, out))
    if as_json:
        print(json.dumps({"dataset": str(out), "recordings": list(map(asdict, recordings))}))
        return
    for own in recordings:
        delays = (
            f"{name} " + ("as stamped" if late is None else f"by {-1000 * late:+.0f} ms")
            for name, late in own.delays.items()
        )
        print(f"{own.name}: {own.kept:.0f} s in {own.episodes} episodes, to {own.split}")
        print(f"  dropped {in_words(own.dropped)}; {own.jumps} odometry jumps; pictures aligned: {', '.join(delays)}")
    if not split and not any(own.split == "validation" for own in recordings):
        print("With under three recordings, none is held out for validation.")
    print(f"Check {out / 'preview.jpg'} and the robot's profile, {out / 'robot.yaml'}.")


@app.command()
def simulate(
    robot: Annotated[str, typer.Option(help="A profile's file, or quadruped, wheeled or g1.")],
    out: Annotated[Path, typer.Option(help="The folder to write MCAP files in.")],
    recordings: Annotated[int, typer.Option(min=1, help="Each is in a generated scene of its own.")] = 10,
    seconds: Annotated[float, typer.Option(min=5, max=86400)] = 120,
) -> None:
    """Record a simulated robot, with a real one's lens and clocks, to try the rest without one."""
    from functools import partial

    from wayforge.machine import cores
    from wayforge.robots.odometry import OdometryNoise
    from wayforge.robots.profile import read_profile
    from wayforge.tasks.splits import SceneSet
    from wayforge_flows.executor import Workers
    from wayforge_serving.teleoperation import teleoperate

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose another --out.")
    profile, scenes = read_profile(robot), SceneSet(generated=recordings).sources("train", 1)
    with Workers(min(cores(), recordings)) as workers:
        workers.run(
            partial(teleoperate, profile, scene, seconds, out / f"drive-{number}.mcap", number, OdometryNoise())
            for number, scene in enumerate(scenes)
        )
    print(out)

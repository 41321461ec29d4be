"""`wayforge data`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Json

app = typer.Typer(help="Turn a robot's recordings into a dataset, or have a VLM annotate one.", no_args_is_help=True)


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


@app.command()
def annotate(
    dataset: Annotated[Path, typer.Argument(help="It is only read.")],
    out: Annotated[Path, typer.Option(help="The dataset folder to write.")],
    model: Annotated[str, typer.Option(help="A folder or a Hugging Face name; with --endpoint, its name there.")],
    endpoint: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible URL, such as https://HOST/v1. Key: WAYFORGE_API_KEY.")
    ] = None,
    job: Annotated[
        list[str] | None, typer.Option(help="filter, rewrite, align or flywheel, once for each. By default, rewrite.")
    ] = None,
    student: Annotated[str | None, typer.Option(help="The local model that the flywheel distils into.")] = None,
    criteria: Annotated[str | None, typer.Option(help="Ends the sentence 'The scene must be dropped if'.")] = None,
    cache: Annotated[Path | None, typer.Option(help="By default, annotation-cache beside --out.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as episodes=20 or rounds=3."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy a dataset, with model-labelled text wherever that passes its check against the ground truth."""
    from pydantic import ValidationError

    from wayforge.annotation.annotator import annotate as run
    from wayforge.annotation.config import AnnotationConfig
    from wayforge.annotation.questions import Cache
    from wayforge.settings import explain, read_yaml
    from wayforge_flows.logs import check_and_preview

    settings = {
        key: read_yaml(value, f"--set {key}") for key, _, value in (own.partition("=") for own in overrides or ())
    }
    named = {"model": model, "endpoint": endpoint, "jobs": job, "student": student, "criteria": criteria}
    settings |= {key: value for key, value in named.items() if value is not None}
    try:
        config = AnnotationConfig.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"{explain(error)} The settings are: {', '.join(AnnotationConfig.model_fields)}.") from None
    answers = Cache(cache or out.parent / "annotation-cache", lambda said: typer.echo(said, err=True))
    reports = run(dataset, out, config, answers, lambda folder: check_and_preview(folder, out))
    if as_json:
        print(json.dumps({"dataset": str(out), "jobs": reports, "asked": answers.asked, "cached": answers.recalled}))
        return
    for name, report in reports.items():
        print(f"{name}: {_outcome(report)}")
        for own in report.get("dropped", ()):
            print(f"  {own['scene']}, with {own['episodes']} episodes: {own['reason']}")
        for own in report.get("rounds", ()):
            print(f"  {own['model']}: {_outcome(own)}")
    print(f"Asked {answers.asked} questions, and found {answers.recalled} in {answers.folder}. Wrote {out}.")


def _outcome(report: dict) -> str:
    if "dropped" in report:
        return f"dropped {len(report['dropped'])} of {report['asked']} scenes; {report['unclear']} unclear verdicts"
    said = f"{report['accepted']} of {report['asked']} model-labelled"
    if report.get("rejected"):
        said += "; rejected: " + ", ".join(f"{count} {fault}" for fault, count in report["rejected"].items())
    if report.get("agreement") is not None:
        said += f"; {report['agreement']:.0%} of aligned frames are in their true step"
    return said

"""`wayforge evaluate`, `stress` and `ablate`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS
from wayforge_flows.cli.options import ConfigFile, Json, Overrides, Preset, Tracker, Workspace, as_overrides

app = typer.Typer()
_EPISODES_A_SCENE = 3
_WORDS = PLANAR_TASKS[1:]
_CONTROLS = dict.fromkeys(("no-pixel", "shuffled-images", "blind"), PLANAR_TASKS) | {"other-goal": _WORDS}
"""The tasks that each is for. The others are for `traverse`."""


@app.command(context_settings={"allow_extra_args": True})
def evaluate(
    context: typer.Context,
    policy: Annotated[
        str, typer.Option(help="A checkpoint folder, models:/ URI, Triton URL, module:Class, expert or straight.")
    ],
    task: Annotated[
        Literal[*PLANAR_TASKS, "traverse"] | None,  # type: ignore[valid-type]
        typer.Option(help="By default, the preset's."),
    ] = None,
    case: Annotated[str | None, typer.Option(help="One of the task's, such as outdoors, hidden or distracted.")] = None,
    scenes: Annotated[
        list[Path] | None, typer.Option(metavar="DIR ...", help="Imported scenes. By default, generated test scenes.")
    ] = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH ...", help="Score in open loop: on a dataset's test split, or on recordings."),
    ] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="300 by default.")] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    control: Annotated[
        Literal[
            "no-pixel",
            "shuffled-images",
            "blind",
            "other-goal",
            "no-editing",
            "no-rtc",
            "planar",
            "other-instruction",
            "no-beam",
        ]
        | None,
        typer.Option(help="Take part of the method away."),
    ] = None,
    episode_file: Annotated[Path | None, typer.Option(help="Run these frozen episodes.")] = None,
    save_episodes: Annotated[Path | None, typer.Option(help="Freeze the episodes in this file.")] = None,
    records: Annotated[
        Path | None, typer.Option(help="Write every episode's path and pixel goals to this file.")
    ] = None,
    tracker: Tracker = None,
    as_json: Json = False,
    preset: Preset = None,
    workspace: Workspace = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Score a policy in closed loop, or against a robot's recordings."""
    from wayforge.evaluation.metrics import TRACES, summarise
    from wayforge.files import replacing
    from wayforge.tasks.cases import CASES, task_of
    from wayforge_flows.config import load_config
    from wayforge_flows.executor import Workers
    from wayforge_flows.policies import fitted_to, pin
    from wayforge_flows.trial import conditions, sources_of, trials

    if logs and (scenes or episodes or control or episode_file or save_episodes or records):
        raise InputError("--logs fixes the episodes, and drives none. Leave out the options of the closed loop.")
    if context.args and not (scenes or logs):
        raise InputError(f"unexpected argument {context.args[0]}. Scene folders go after --scenes.")
    if episode_file and (scenes or episodes):
        raise InputError("--episode-file fixes the scenes and the episodes. Leave out --scenes and --episodes.")
    given = as_overrides({"seed": seed, "task": "multitask" if task in _WORDS else task, "humanoid.tracker": tracker})
    settings, folder = load_config(preset, config, [*(overrides or []), *given, "model.speaks=true"], workspace)
    task = task or ("point" if settings.planar else "traverse")
    if (row := f"{task}/{case}" if case else task) not in (*CASES, "traverse"):
        known = [name.partition("/")[2] for name in CASES if task_of(name) == task]
        raise InputError(f"the task {task} has no case {case}. Its cases are: {', '.join(known[1:]) or 'none'}.")
    tasks, for_the_expert = _CONTROLS.get(control or "", ("traverse",)), control == "no-editing"
    if control and (task not in tasks or (policy == "expert") != for_the_expert):
        subject = "the expert" if for_the_expert else "a policy"
        raise InputError(f"--control {control} is for {subject} of the {' or '.join(tasks)} task.")
    policy, count = pin(policy, folder), episodes or settings.evaluate.episodes
    if logs:
        from wayforge_flows.logs import open_loop

        return _print_errors(open_loop(settings, policy, [*logs, *context.args], "test"), as_json)
    settings = fitted_to(policy, settings)
    test = settings.scenes.test
    if scenes:
        test = test.model_copy(update={"generated": 0, "imported": tuple(map(str, [*scenes, *context.args]))})
    elif episodes and not test.imported:
        test = test.model_copy(update={"generated": -(-count // _EPISODES_A_SCENE)})
    if episode_file:
        from wayforge.evaluation.benchmark import load_episodes

        count = len(load_episodes(episode_file, row))
    settings = settings.model_copy(update={"scenes": settings.scenes.model_copy(update={"test": test})})
    planar_case = row if settings.planar else "point"
    sources = sources_of(test, "test", settings.seed, planar_case)
    batches = trials(settings, policy, sources, count, control, episode_file, planar_case)
    with Workers(min(settings.processes, len(batches))) as workers:
        results = [record for batch in workers.run(batches) for record in batch]

    if not results:
        raise InputError(f"--control {control} leaves none of these episodes. Give more --episodes.")
    if save_episodes:
        from wayforge.evaluation import benchmark

        benchmark.save_episodes(results, save_episodes, row)
    if records:
        with replacing(records) as file:
            file.write_text(json.dumps(results))
    if errors := [record["error"] for record in results if record["error"]]:
        typer.echo(
            f"warning: the policy raised in {len(errors)} episodes, which count as failures. The first: {errors[0]}",
            err=True,
        )
    score: dict = summarise(results) | conditions(settings) | {"task": task, "case": row}
    if slight := score.get("slight_detours"):
        typer.echo(f"warning: the scenes are so open that {slight} episodes have a detour of under 10%.", err=True)
    if as_json:
        brief = [{key: value for key, value in record.items() if key not in TRACES} for record in results]
        print(json.dumps(score | {"per_episode": brief}))
        return
    print(
        f"{len(results)} episodes: " + ", ".join(f"{number} {outcome}" for outcome, number in score["outcomes"].items())
    )
    if score["split_by"] == "region":
        print("They are in one region of a site, whose others may have been trained on.")
    kinds = score.get("by_kind", {})
    if kinds:
        print(f"{score['robot']:<40}" + "".join(f"{kind:>10}" for kind in kinds))
    for name, (low, high) in score["intervals"].items():
        print(
            f"{name.upper():<16}{score[name]:6.3f}  ({low:.3f} to {high:.3f})"
            + "".join(f"{own[name]:10.3f}" for own in kinds.values())
        )


def _print_errors(score: dict, as_json: bool) -> None:
    from wayforge.evaluation.open_loop import ERRORS

    lines = [f"{score['episodes']} episodes in {score['recordings']} recordings"]
    lines += [
        "{:<16}{:6.3f} {:<4} ({:.3f} to {:.3f})".format(name, score[name], unit, *score["intervals"][name])
        for name, unit in ERRORS.items()
    ]
    print(json.dumps(score) if as_json else "\n".join(lines))


@app.command()
def stress(
    policy: Annotated[str, typer.Option(help="As for evaluate.")],
    episodes: Annotated[int, typer.Option(min=1, help="For each row.")] = 100,
    as_json: Json = False,
    preset: Preset = None,
    workspace: Workspace = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Score a point-goal policy under blur, exposure, noise, mounting error, latency and odometry drift."""
    from wayforge.evaluation.metrics import summarise
    from wayforge_flows.config import load_config
    from wayforge_flows.executor import Workers
    from wayforge_flows.policies import fitted_to, pin
    from wayforge_flows.trial import stress_trials

    settings, folder = load_config(preset, config, [*(overrides or []), "task=point"], workspace)
    policy, scores = pin(policy, folder), {}
    with Workers(settings.processes) as workers:
        for name, batches in stress_trials(fitted_to(policy, settings), policy, episodes).items():
            scores[name] = score = summarise([record for batch in workers.run(batches) for record in batch])
            if not as_json:
                print(
                    "{:<26} SR {:6.1%} ({:.1%} to {:.1%})  CR {:5.1%}".format(
                        name, score["sr"], *score["intervals"]["sr"], score["cr"]
                    ),
                    flush=True,
                )
    if as_json:
        print(json.dumps(scores))


@app.command()
def ablate(
    policy: Annotated[
        str | None, typer.Option(help="A checkpoint folder or models:/ URI. By default, the run's.")
    ] = None,
    other_tracker: Annotated[
        Path | None, typer.Option(help="Also score it behind this tracker, such as TWIST2.")
    ] = None,
    as_json: Json = False,
    preset: Annotated[str, typer.Option()] = "humanoid",
    workspace: Workspace = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Score a whole-body policy with each part of its method taken away, in one table."""
    from wayforge_flows import ablation
    from wayforge_flows.config import load_config
    from wayforge_flows.policies import checkpoint_folder

    settings, folder = load_config(preset, config, overrides, workspace)
    scores = ablation.ablate(
        settings, folder, checkpoint_folder(policy or str(folder / "sft/policy"), folder), other_tracker
    )
    if as_json:
        print(json.dumps(scores))
        return
    shares = "sr", "sr_1m", "spl", "cr", "falls", "untouched", "ducked"
    print(f"{'':<24}{'episodes':>10}" + "".join(f"{name:>10}" for name in shares) + "  seam, rad/s")
    for name, score in scores.items():
        seam = "-" if score["seam_jump"] is None else f"{score['seam_jump']:.2f}"
        print(f"{name:<24}{score['episodes']:>10}" + "".join(f"{score[key]:>10.1%}" for key in shares) + f"{seam:>13}")

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS, mirrored
from wayforge.data.reader import Frames
from wayforge.data.schema import Description

SEARCH = "Target: not in sight. Plan: turn around."


def episodes(folder, task=None, split="train"):
    frames = Frames(folder, Description.read(folder).files_of(split))
    return [
        SimpleNamespace(
            said=frames.instructions[frames["task_index"][rows[0]]],
            scene=frames["scene_index"][rows[0]],
            steps=frames["task.step"][rows],
            reasoning=frames["task.reasoning"][rows].tolist(),
            views=frames.images(rows),
        )
        for rows in (np.flatnonzero(frames["episode_index"] == own) for own in np.unique(frames["episode_index"]))
        if task in (None, PLANAR_TASKS[frames["task.kind"][rows[0]]])
    ]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def found(known, pictures):
    """The episode and frame whose views those are."""
    frames = [(own, frame) for own in known for frame in range(len(own.views))]
    return min(frames, key=lambda at: np.abs(at[0].views[at[1]].astype(int) - pictures).sum())


def polite(text, _):
    return f"Please {text.rpartition('Instruction: ')[2]}"


def test_faithful_rewrites_are_kept_and_marked_and_all_else_is_as_it_was(run, server, spoken, tmp_path):
    server.reply, before = lambda text, _: mirrored(polite(text, _)), contents(spoken)
    report, out = run("rewrite")["rewrite"], tmp_path / "out"
    routes, goals = episodes(spoken, "instruction"), episodes(spoken, "object")
    assert (report["accepted"], sum(report["rejected"].values())) == (len(goals), len(routes))
    assert [own.said for own in episodes(out, "object")] == [f"Please {own.said}" for own in goals]
    for kept in ({"task": "instruction"}, {"split": "test"}):
        assert [own.said for own in episodes(out, **kept)] == [own.said for own in episodes(spoken, **kept)] != []
    old, new = (pq.read_table(folder / "data").drop_columns("task_index") for folder in (spoken, out))
    assert old == new and contents(spoken) == before
    marks = json.loads((out / "meta/annotation.json").read_text())["model_labelled"]
    assert [own["rewrite"]["original"] for own in marks] == [own.said for own in goals]
    assert Description.read(out).labelled_by == "teacher"
    with pytest.raises(InputError, match="model-labelled by teacher"):
        run("rewrite", dataset=out, out="again")


def test_without_an_accepted_label_the_copy_is_the_original(run, server, spoken, tmp_path):
    server.reply = lambda *_: None
    reports = run("filter", "rewrite", "align", "flywheel", rounds=0)
    assert reports.pop("filter") == {"asked": 2, "unclear": 2, "dropped": []}
    assert all(own["asked"] and not own["accepted"] for own in reports.values())
    differing = contents(spoken).items() ^ contents(tmp_path / "out").items()
    assert {path.name for path, _ in differing} == {"stage.json", "annotation.json"}


def aligner(routes, starts):
    """It splits off each route's last words, and answers with `starts` of the frames at which the parts truly begin."""

    def reply(text, pictures):
        if not pictures:
            parts = text.partition("Route: ")[2].replace(", and ", ". ").split(". ")
            return "\n".join(f"{number}. {part}" for number, part in enumerate(parts, 1))
        route = next(own for own in routes if all(part in text for part in own.said.split(", and ")[0].split(". ")))
        true = [0, *np.flatnonzero(np.diff(route.steps)) + 1, len(route.steps) - 1]
        return f"```json\n{json.dumps(starts(list(map(int, true))))}\n```"

    return reply


def test_a_finer_split_gets_steps_of_its_own_which_agree_with_the_true_ones(run, server, spoken, tmp_path):
    server.reply = aligner(routes := episodes(spoken, "instruction"), lambda true: true)
    assert run("align")["align"] == {"asked": len(routes), "accepted": len(routes), "rejected": {}, "agreement": 1}
    for old, new in zip(routes, episodes(tmp_path / "out", "instruction"), strict=True):
        assert new.said.lower() == old.said.lower().replace(", and ", ". ")
        assert new.steps.tolist() == [*old.steps[:-1], old.steps[-1] + 1]


def test_agreement_counts_frames_and_a_poor_alignment_is_refused(run, server, spoken):
    routes = episodes(spoken, "instruction")
    server.reply = aligner(routes, lambda true: [0] + [None] * (len(true) - 1))
    report = run("align", least_agreement=0.99)["align"]
    assert report["agreement"] == pytest.approx(np.mean(np.concatenate([own.steps for own in routes]) == 0))
    assert report["rejected"] == {"agreement": len(routes)}


@pytest.mark.parametrize(
    "starts",
    [
        lambda true: [0, *true[:0:-1]],
        lambda true: [1, *true[1:]],
        lambda true: true[:-1],
        lambda true: [*true[:-1], 9999],
        lambda true: [0, None, *true[2:]],
        lambda true: [*true[:-1], "end"],
    ],
)
def test_ranges_must_rise_from_zero_within_the_episode(run, server, spoken, starts):
    server.reply = aligner(routes := episodes(spoken, "instruction"), starts)
    assert run("align", least_agreement=0)["align"]["rejected"] == {"ranges": len(routes)}


def test_a_split_may_not_leave_anything_out(run, server):
    server.reply = lambda text, _: text.partition("Route: ")[2].partition(". ")[2]
    report = run("align")["align"]
    assert report["rejected"] == {"split": report["asked"]} and report["agreement"] is None


def test_a_dropped_scene_takes_its_episodes_and_leaves_its_reason(run, server, spoken, tmp_path):
    known = episodes(spoken)
    server.reply = lambda _, pictures: "Keep." if found(known, pictures[:3])[0].scene else "**Drop:** too dark."
    (dropped,) = run("filter", criteria="it is night")["filter"]["dropped"]
    left, data = episodes(tmp_path / "out"), Description.read(tmp_path / "out")
    assert dropped == {"scene": data.scenes[0], "episodes": len(known) - len(left), "reason": "too dark."}
    assert [own.said for own in left] == [own.said for own in known if own.scene] and not data.labelled_by
    frames = Frames(tmp_path / "out", range(len(data.files)))
    assert frames["index"].tolist() == list(range(len(frames))) and frames["episode_index"][0] == 0
    assert "it is night" in json.dumps(server.requests[0].body)


def test_seeds_replace_the_truth_only_where_they_agree_with_the_expert(run, server, spoken, tmp_path):
    goals = episodes(spoken, "object")

    def reply(_, pictures):
        episode, frame = found(goals, pictures)
        return SEARCH if frame % 2 else episode.reasoning[frame].replace("Plan: ", "Plan: now ")

    server.reply = reply
    report, changed = run("flywheel", rounds=0)["flywheel"], 0
    for old, new in zip(goals, episodes(tmp_path / "out", "object"), strict=True):
        assert new.reasoning[1::2] == old.reasoning[1::2]
        assert [own.replace("now ", "") for own in new.reasoning] == old.reasoning
        changed += sum("now" in own for own in new.reasoning)
    assert changed == report["accepted"] >= report["asked"] / 2


@pytest.fixture(scope="session")
def tiny_student(tmp_path_factory):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    from wayforge.models.tiny import SPECIAL, tiny_vlm

    words = [*SPECIAL, "▁Target:", "▁ahead.", "▁Plan:", "▁walk", "▁forward.", "▁chair"]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unknown>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    torch.manual_seed(0)
    tiny_vlm(core, [], 32, 1, 64, longest=512).save(folder := tmp_path_factory.mktemp("models") / "student")
    return str(folder)


def test_a_student_learns_from_the_seeds_and_labels_frames_that_the_teacher_never_saw(
    run, server, spoken, tmp_path, tiny_student, monkeypatch
):
    label = "Target: ahead. Plan: walk forward."
    server.reply = lambda *_: label
    settings = {"student": tiny_student, "seeds": 14, "steps": 30, "batch": 2, "learning_rate": 0.02, "parallel": 16}
    report = run("flywheel", **settings)["flywheel"]
    due = [
        bool(re.fullmatch(r"Target: ahead,.* go straight\.", truth))
        for own in episodes(spoken, "object")
        for truth in own.reasoning
    ]
    assert [said == label for own in episodes(tmp_path / "out", "object") for said in own.reasoning] == due
    seeded, distilled, again = (own["accepted"] for own in report["rounds"])
    assert seeded and distilled == sum(due) - seeded and not again and len(server.requests) == 14
    assert Description.read(tmp_path / "out").labelled_by == "teacher, student (distilled)"
    monkeypatch.delattr("wayforge.models.backbone.Backbone.load")
    run("flywheel", out="resumed", **settings)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "out") and len(server.requests) == 14


def test_a_local_model_answers_with_and_without_pictures_and_its_nonsense_is_refused(run, tiny_student, tmp_path):
    reports = run("filter", "rewrite", "flywheel", model=tiny_student, endpoint=None, episodes=2, seeds=2)
    assert reports["filter"]["unclear"] == sum(reports["rewrite"]["rejected"].values()) == 2
    assert [own["rejected"] for own in reports["flywheel"]["rounds"]] == [{"form": 2}]
    assert not Description.read(tmp_path / "out").labelled_by


def test_bad_input_is_refused_before_anything_is_asked_or_lost(run, server, spoken, tmp_path):
    broken = shutil.copytree(spoken, tmp_path / "broken")
    next(broken.glob("data/*/*")).write_text("half a file")
    before = contents(tmp_path)
    for said, given in {
        "replaces nothing": {"out": "broken"},
        "is inside": {"out": spoken / "inner"},
        "not a whole Wayforge dataset": {"dataset": tmp_path / "absent"},
        "is damaged": {"dataset": broken},
        "--student": {},
        "cannot load": {"student": str(broken)},
    }.items():
        with pytest.raises(InputError, match=said):
            run("rewrite", *["flywheel"] * ("dataset" not in given), **given)
    assert not server.requests and contents(tmp_path) == before


def test_nothing_is_published_unless_it_is_whole(run, server, tmp_path):
    def refuse(folder):
        raise InputError("failed validation")

    server.reply = lambda *_: "Drop: ugly"
    with pytest.raises(InputError, match="dropped every training scene"):
        run("filter")
    with pytest.raises(InputError, match="failed validation"):
        run("rewrite", finish=refuse)
    assert [own.name for own in tmp_path.iterdir()] == ["cache"]


@pytest.mark.slow
def test_the_command_writes_a_dataset_that_validates_and_trains(cli, server, spoken, tmp_path):
    known, out = episodes(spoken), tmp_path / "out"
    split = aligner(episodes(spoken, "instruction"), lambda true: true)

    def reply(text, pictures):
        if "scene must be dropped" in text:
            return "Keep" if found(known, pictures[:3])[0].scene else "Drop: dull"
        return polite(text, pictures) if "Reword" in text else split(text, pictures)

    server.reply = reply
    command = "data", "annotate", spoken, "--out", out, "--model", "teacher", "--endpoint", server.url
    assert "Unknown key sedes" in cli(*command, "--set", "sedes=1", status=2).stderr
    printed = cli(*command, "--job", "align", "--job", "rewrite", "--job", "filter").stdout
    assert "dropped 1 of 2 scenes" in printed and "100% of aligned frames" in printed
    smoke = "--preset", "smoke", "--workspace", tmp_path / "run"
    settings = f"sft.datasets={{{out}: 1}}", "sft.generated=0", "sft.fast.steps=2", "sft.slow.steps=2", "workers=1"
    settings += "scenes.train.generated=1", "scenes.train.kinds=[home]"
    for stage in ("generate", "validate", "train"):
        cli(stage, *smoke, *(word for own in settings for word in ("--set", own)))
    assert any("please" in path.read_text() for path in (tmp_path / "run/sft/policy").rglob("tokenizer.json"))

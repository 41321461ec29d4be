"""The manual's examples, run as they are printed."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def example(page, first_line):
    return re.search(rf"```python\n(# {re.escape(first_line)}.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], page.name


def test_your_own_policy(tmp_path, cli):
    (tmp_path / "mine.py").write_text(example("evaluation.md", "mine.py"))
    cli("evaluate", "--policy", "mine:Creep", "--episodes", 1, "--records", "new/paths.json", cwd=tmp_path)
    (record,) = json.loads((tmp_path / "new/paths.json").read_text())
    assert record["outcome"] == "contact" and record["path"][0] != record["path"][1]


@pytest.mark.slow
def test_your_own_task(tmp_path, cli, references):
    package = shutil.copytree(ROOT / "components/wayforge", tmp_path / "source/wayforge")
    (package / "tasks/ahead.py").write_text(example("tasks.md", "components/wayforge/tasks/ahead.py"))
    for file, old, new in (
        ("contracts/language.py", '"follow")', '"follow", "ahead")'),
        ("tasks/cases.py", "CASES = {", 'CASES = {"ahead": Case("a few metres straight on", 1),'),
    ):
        (package / file).write_text((package / file).read_text().replace(old, new))
    options = {"env": os.environ | {"PYTHONPATH": str(package.parent)}, "cwd": tmp_path}

    def score(policy, task):
        return json.loads(
            cli("evaluate", "--policy", policy, "--task", task, "--episodes", 3, "--json", **options).stdout
        )

    assert score("expert", "ahead")["sr"] == 1 and score(references["multitask"], "point")["sr"] > 0
    old = cli("evaluate", "--policy", references["multitask"], "--task", "ahead", "--episodes", 1, status=2, **options)
    assert "does not take the task" in old.stderr
    cli("generate", "--preset", "smoke", "--set", "generate.cases={ahead: 2, point: 1}", **options)
    cli("train", "--preset", "smoke", "--set", "dagger.rounds=0", **options)
    assert "error" not in score("runs/smoke/sft/policy", "ahead")["outcomes"]

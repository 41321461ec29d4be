from pathlib import Path

import pytest
import yaml

from wayforge.contracts.errors import InputError
from wayforge_flows.config import load_config, preset_names

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("preset", preset_names())
def test_a_printed_config_reads_back_the_same(preset, tmp_path, cli):
    (tmp_path / "all.yaml").write_text(cli("config", "--preset", preset).stdout)
    assert load_config(file=tmp_path / "all.yaml")[0] == load_config(preset)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_set_beats_the_file_which_beats_its_preset(tmp_path, encoding):
    text = "preset: smoke\r\nseed: 4\r\nsft:\r\n  slow: {learning_rate: 1e-4}\r\nscenes: {train: {imported: /café}}\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    config, workspace = load_config(file=tmp_path / "mine.yaml", overrides=["seed=5"])
    assert (config.seed, config.sft.slow.learning_rate, config.sft.slow.steps) == (5, 1e-4, 20)
    assert (config.scenes.train.imported, workspace) == (("/café",), Path("runs/smoke"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sft.slow.stpes=3", "unknown key sft.slow.stpes.*steps"),
        ("sft.slow.steps=many", "sft.slow.steps.*many"),
        ("seed", "KEY=VALUE"),
        ("rig.cameras=[{name: a, zoom: 2}]", "Unknown key rig.cameras.0.zoom"),
        ("rig.cameras=[]", "one to three"),
        ("body.radius=.nan", "body.radius"),
        ("seed=1:30", "seed.*1:30"),
        ("sft=fast:\n\tsteps: 1", "It holds tabs"),
        ("sft=init:\xa0a\nmuon: true", "no-break spaces"),
        ("sft={init: a, init: b}", "twice"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=[override])


def test_a_leading_zero_is_not_octal():
    assert load_config(overrides=["seed=010"])[0].seed == 10


def test_an_unknown_key_stops_a_run_before_it_touches_anything(tmp_path, cli):
    assert "unknown key nope" in cli("run", "--set", "nope=1", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_the_deployments_name_real_flows_and_parameters():
    from prefect.flows import load_flow_from_entrypoint

    for deployment in yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]:
        assert set(deployment["parameters"]) <= set(
            load_flow_from_entrypoint(deployment["entrypoint"]).parameters.properties
        )

"""`tenon tune`, among backends whose speeds differ by sleeps that no load can hide."""

import json
from pathlib import Path
from typing import Any

import onnx
import pytest
import tools
from tools import install_mimic, model_of, tenon, tenon_json


@pytest.fixture
def site(tmp_path: Path) -> Path:
    text = "g (float[n, 4] x) => (float[n, 4] y) { a = Abs (x) y = Tanh (a) }"
    onnx.save(model_of(text), tmp_path / "m.onnx")
    return tmp_path


def tune(site: Path, *flags: str | Path, status: int = 0) -> Any:
    usual = ["--shape=x=2x4", "--threads=1", "-o", site / "out.json"]
    return tenon_json("tune", site / "m.onnx", *usual, *flags, status=status)


def outcomes(report: Any) -> dict[str, str]:
    return {trial["label"]: trial["outcome"] for trial in report["trials"]}


def test_faulty_backends_are_discarded_and_a_marked_option_is_found(site: Path) -> None:
    faults = {"liar": "wrong_tanh", "crasher": "crash", "slow": "slow", "hanger": "hang"}
    for rank, (name, fault) in enumerate(faults.items()):
        install_mimic(site / "plugins", name, fault, 90 - rank)
    flags = ["--plugin-dir", site / "plugins", "--use", ",".join(faults), "--no-fallback"]
    report = tune(site, *flags, "--time-limit=20")
    assert outcomes(report) == {
        "default": "wrong_answer",
        "liar": "wrong_answer",
        "crasher": "crashed",
        "hanger": "timed_out",
        "slow": "measured",
        "slow level=3": "measured",
    }
    written = json.loads((site / "out.json").read_text())
    assert written["use"] == ["slow"]
    assert written["backends"] == {"slow": {"options": {"level": 3}}}
    assert tenon_json("config", "check", site / "out.json")["warnings"] == []
    run = tenon(
        "run", site / "m.onnx", "--shape=x=1x4", "--random-inputs", "--config", site / "out.json"
    )
    assert "ran on slow" in run.stdout


def test_the_rest_of_a_config_is_kept_and_other_models_are_left_alone(site: Path) -> None:
    install_mimic(site / "plugins", "slow", "slow")
    other = {"other": {"prefer": ["slow"]}}
    base = tools.write_json(site / "base.json", {"plugin_dirs": ["plugins"], "models": other})
    report = tune(site, "--config", base, "--use=slow,portable", "--set=slow.level=0")
    assert not report["kept_default"]
    assert report["config"] == {
        "plugin_dirs": ["plugins"],
        "threads": 1,
        "models": other
        | {"m": {"use": ["portable"], "backends": {"slow": {"options": {"level": 0}}}}},
    }


def test_a_servers_config_keeps_its_model_in_another_folder(site: Path) -> None:
    base = tools.write_json(site / "base.json", {"models": {"served": {"path": "m.onnx"}}})
    (site / "tuned").mkdir()
    flags = ["--shape=x=2x4", "--threads=1", "--use=portable", "--config", base]
    report = tenon_json("tune", site / "m.onnx", *flags, "-o", site / "tuned/out.json")
    served = {"path": str(site / "m.onnx"), "use": ["portable"]}
    assert report["config"]["models"] == {"served": served}


def test_the_default_stays_if_nothing_is_quicker(site: Path) -> None:
    install_mimic(site / "plugins", "slow", "slow")
    flags = ["--plugin-dir", site / "plugins", "--use=portable,slow", "--set=slow.level=0"]
    report = tune(site, *flags)
    assert report["kept_default"]
    assert report["config"]["use"] == ["portable", "slow"]


def test_every_backend_and_fewer_threads_are_tried(site: Path) -> None:
    flags = ["--shape=x=2x4", "--threads=2", "-o", site / "out.json"]
    done = tenon("tune", site / "m.onnx", *flags)
    # An earlier option that seemed to help stays in the later labels.
    for label in ("default", "openvino", "onnxruntime", " winograd=false", ", 1 thread"):
        assert label in done.stdout
        assert label in done.stderr
    tenon("config", "check", site / "out.json")


def test_random_answers_are_not_held_against_a_backend(site: Path) -> None:
    text = "g (float[n, 4] x) => (float[n, 4] y) { y = RandomNormalLike (x) }"
    onnx.save(model_of(text), site / "m.onnx")
    assert set(outcomes(tune(site, "--use=portable")).values()) == {"measured"}


@pytest.mark.parametrize(("scale", "outcome"), [(0.1, "measured"), (1.0, "wrong_answer")])
def test_a_near_miss_on_zeros_and_ones_is_judged_on_other_integers(
    site: Path, scale: float, outcome: str
) -> None:
    install_mimic(site / "plugins", "liar", "wrong_tanh")
    text = f"""g (int64[n, 4] x) => (float[n, 4] y)
        <float one = {{1}}, float scale = {{{scale}}}, float large = {{1000}}> {{
        f = Cast <to = 1> (x)  low = Min (f, one)  high = Sub (f, low)
        small = Mul (low, scale)  a = Tanh (small)  b = Mul (high, large)  y = Add (a, b)
    }}"""
    onnx.save(model_of(text), site / "m.onnx")
    found = outcomes(tune(site, "--plugin-dir", site / "plugins", "--use=liar"))
    assert (found["default"], found["liar"]) == (outcome, outcome)


def test_nothing_is_written_if_everything_is_discarded(site: Path) -> None:
    install_mimic(site / "plugins", "liar", "wrong_tanh")
    report = tune(site, "--plugin-dir", site / "plugins", "--use=liar", "--no-fallback", status=1)
    assert report["chosen"] is None
    assert not (site / "out.json").exists()


def test_a_file_is_replaced_only_when_asked(site: Path) -> None:
    (site / "out.json").write_text("mine")
    command = ["tune", site / "m.onnx", "--shape=x=2x4", "--use=portable", "--threads=1", "-o"]
    assert "--force replaces it" in tenon(*command, site / "out.json", status=2).stderr
    assert "replace the model" in tenon(*command, site / "m.onnx", "--force", status=2).stderr
    assert (site / "out.json").read_text() == "mine"
    tenon(*command, site / "out.json", "--force")
    assert json.loads((site / "out.json").read_text())["use"] == ["portable"]


@pytest.mark.parametrize("flag", ["--time-limit=0", "--time-limit=nan", "--tolerance=-1"])
def test_a_bad_number_is_bad_usage(site: Path, flag: str) -> None:
    refused = tenon("tune", site / "m.onnx", "-o", site / "out.json", flag, status=2)
    assert "takes a number above 0" in refused.stderr

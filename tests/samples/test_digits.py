import re
import runpy
import sys
from pathlib import Path

SAMPLES = Path(__file__).parents[2] / "samples"


def run_sample(monkeypatch, capsys, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(SAMPLES / name, run_name="__main__")
    return capsys.readouterr().out


def test_the_classifier_reaches_97_percent(monkeypatch, capsys):
    printed = run_sample(monkeypatch, capsys, "digits_cnn.py")
    assert float(re.search(r"held-out accuracy (\S+)%", printed)[1]) >= 97


def test_the_penalty_holds_the_critics_slope_near_one_and_a_picture_is_saved(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new" / "digits.png"
    printed = run_sample(monkeypatch, capsys, "wgan_gp.py", "--steps=60", f"--picture={picture}")
    assert 0.9 < float(re.search(r"slope of the critic (\d\.\d+)", printed)[1]) < 1.2
    assert picture.read_bytes().startswith(b"\x89PNG")

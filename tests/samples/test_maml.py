import re
import runpy
import sys
from pathlib import Path


def test_one_step_adapts_to_an_unseen_sinusoid_and_a_picture_is_saved(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new" / "maml.png"
    monkeypatch.setattr(sys, "argv", ["maml.py", "--steps=1500", f"--picture={picture}"])
    runpy.run_path(Path(__file__).parents[2] / "samples" / "maml.py", run_name="__main__")
    before, after_one, after_ten = map(float, re.findall(r"\d+\.\d{3}", capsys.readouterr().out)[:3])
    assert after_ten < after_one < before / 2
    assert picture.read_bytes().startswith(b"\x89PNG")

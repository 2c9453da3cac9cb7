import re
import runpy
import sys
from pathlib import Path


def test_the_field_is_learned_through_a_varying_number_of_trips(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new" / "ode.png"
    monkeypatch.setattr(sys, "argv", ["neural_ode.py", "--steps=1000", f"--picture={picture}"])
    runpy.run_path(Path(__file__).parents[2] / "samples" / "neural_ode.py", run_name="__main__")
    before, after, fewest, most = map(float, re.findall(r"\d+(?:\.\d+)?", capsys.readouterr().out)[:4])
    assert after < before / 4
    assert fewest < most
    assert picture.read_bytes().startswith(b"\x89PNG")

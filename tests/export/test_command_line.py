"""The `graphdiff` command."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import graphdiff as tf
from codegen import cache
from graphdiff.cli import main

FROZEN = Path(__file__).parent / "frozen"


def test_a_script_finds_its_own_file_from_another_folder(tmp_path):
    (tmp_path / "script.py").write_text("import os\nos.chdir('..')\nprint(os.path.isfile(__file__))")
    command = [sys.executable, "-m", "graphdiff", "run", "script.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "True\n"


@pytest.mark.needs("dot")
def test_show_draws_a_graph_that_tensorflow_wrote(tmp_path):
    command = [sys.executable, "-m", "graphdiff", "show", FROZEN / "classifier.pb", "-o", "model.svg", "--depth", "0"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "Wrote model.svg\n"
    texts = {x.text.strip() for x in ElementTree.parse(tmp_path / "model.svg").iterfind(".//{*}text")}
    assert {"x", "Conv2D", "gradients", "float32[?, 4, 4, 2]"} <= texts


@pytest.mark.needs("dot")
def test_show_groups_a_large_flat_graph_by_type(graph, tmp_path):
    y = tf.placeholder(tf.float32)
    for _ in range(200):
        y = tf.sin(tf.tanh(y))
    assert main(["show", tf.train.write_graph(graph, tmp_path, "flat.pbtxt")]) == 0
    texts = [x.text for x in ElementTree.parse(tmp_path / "flat.svg").iterfind(".//{*}text")]
    assert {"Tanh", "Sin", "200 ops"} <= set(texts)


@pytest.mark.parametrize(
    ("model", "output", "complaint"),
    [
        ("missing.pb", "a.svg", "No such file"),
        ("residual.npz", "a.svg", "is not a GraphDef"),
        ("residual.pb", "a.pb", "must end in .svg or .dot"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, capsys, model, output, complaint):
    assert main(["show", str(FROZEN / model), "-o", str(tmp_path / output)]) == 1
    assert complaint in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_info_reports_the_cache_and_clear_removes_only_its_files(tmp_path, monkeypatch, capsys):
    for name, value in {"CACHE_DIR": str(tmp_path), "THREADS": "3", "GPU": "simulate"}.items():
        monkeypatch.setenv(f"GRAPHDIFF_{name}", value)
    cache.cached(["key"], lambda: b"code")
    (tmp_path / "notes.kernel").write_text("mine")
    assert main(["info"]) == 0
    facts = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (facts["graphdiff"], facts["Threads"]) == (tf.__version__, "3")
    assert "sm_" in facts["GPU"] and "-bit vectors" in facts["CPU"]
    assert facts["Cache"].startswith(f"{tmp_path}, 1 kernel")
    assert main(["cache", "clear"]) == 0
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["notes.kernel"]

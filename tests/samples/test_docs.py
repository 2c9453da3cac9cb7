"""The README and the manual: their examples and quick commands run, and what they name exists."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from operator import attrgetter

import pytest

import graphdiff as tf
from tests.support.manual import PAGES, ROOT, code_spans, commands, examples, prose

pytestmark = pytest.mark.parametrize("page", PAGES, ids=attrgetter("name"))
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
READERS_SCRIPTS = ["script.py", "train.py", "horovod_script.py"]
"""The pages' names for a program of the reader's own."""
SOURCES = [
    path.relative_to(ROOT)
    for folder in ["benchmarks", "codegen", "graphdiff", "samples", "tests", "tools"]
    for path in (ROOT / folder).rglob("*")
]


def run(*command, folder=ROOT, **settings):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GRAPHDIFF_GPU": "off"} | settings
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


@pytest.mark.needs("dot")
def test_examples_print_what_the_page_shows_and_graphdiffs_commands_run(page, tmp_path):
    if examples(page):
        run(sys.executable, "-m", "tests.support.manual", page, folder=tmp_path)
    for name in READERS_SCRIPTS:
        (tmp_path / name).write_text("import tensorflow as tf\ntf.placeholder(tf.float32)")
    for words in map(shlex.split, dict.fromkeys(commands(page))):
        if words[0] == "graphdiff" and words[1:] not in (["run"], ["show"]):
            run(sys.executable, "-m", *words, folder=tmp_path, GRAPHDIFF_CACHE_DIR=str(tmp_path / "cache"))


def test_long_commands_name_targets_extras_files_and_flags_that_exist(page):
    for command in commands(page):
        words = shlex.split(re.sub(r"^mpiexec -n \d+ ", "", command))
        match words:
            case ["make", *arguments]:
                run("make", "--dry-run", *arguments)
            case ["pip", "install", *_]:
                assert all(set(names.split(",")) <= set(EXTRAS) for names in re.findall(r"\[(.*?)]", command)), command
            case ["pytest", *arguments]:
                assert all((ROOT / path).exists() for path in arguments if "/" in path), command
            case ["python", "-m", module, *arguments]:
                assert_has_flags(find_spec(module).origin, arguments)
            case ["python", script, *arguments]:
                assert_has_flags(script, arguments)


def assert_has_flags(script, arguments):
    source = (ROOT / script).read_text("utf-8")
    assert not [x for x in arguments if x.startswith("--") and f'"{x.partition("=")[0]}"' not in source]


def test_files_and_public_names_in_the_prose_exist(page):
    for span in code_spans(page):
        if re.fullmatch(r"\w+(/\w+)*\.py|(codegen|graphdiff|tests|passes|cpu|ptx|llvm)(/\w+)+", span):
            assert any(path.match(span) or path.match(f"{span}.py") for path in SOURCES), span
        elif call := re.match(r"tf\.([\w.]+)\(", span):
            attrgetter(call[1])(tf)


def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]

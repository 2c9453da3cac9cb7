import os
import subprocess
import sys

import pytest

from tests.support.fresh_graph import graph, session  # noqa: F401

_PRELUDE = "import os, signal, sys, threading, time\nimport numpy as np\nimport graphdiff as tf\n"


@pytest.fixture
def run_script(request, tmp_path):
    """Runs a script in a process of its own, where a crash or a hang fails one test. Gives the words that it prints."""

    def run(script, timeout=120):
        (path := tmp_path / "script.py").write_text(_PRELUDE + script)
        environment = os.environ | {"PYTHONPATH": str(request.config.rootpath), "PYTHONWARNINGS": "ignore"}
        return subprocess.check_output([sys.executable, path], env=environment, text=True, timeout=timeout).split()

    return run

"""The README and the manual: their whole programs run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PRINTED = {
    "README.md": [-2 * np.tanh(x) / np.cosh(x) ** 2 for x in (-1.0, 0.5)],
    "control_flow.md": [2, 1 / 4, -1 / 32],
    "gradients.md": [-2, 2, 0, 0],
}
PROGRAMS = [
    pytest.param(path.name, block, id=path.name)
    for path, text in PAGES.items()
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    if "import graphdiff" in block
]


@pytest.mark.parametrize("page, program", PROGRAMS)
def test_programs_run_and_print_what_the_page_says(page, program, tmp_path):
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    if page in PRINTED:
        numbers = [float(number) for number in re.findall(r"-?\d+\.\d*", result.stdout)]
        np.testing.assert_allclose(numbers, PRINTED[page], atol=1e-7)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]

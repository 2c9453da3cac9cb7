"""Reading the README and the manual, and running a page's examples.

A page's `python` blocks run in order, in one namespace. What an example prints must include each comment that follows a
`print` in it, and each `output` block before the next example. There `...` stands for any text, and so does a source
file with its line number. An example may raise an exception only if the page shows it. A `text` block is not checked.

    python -m tests.support.manual PAGE    # writes files in the current folder
"""

import doctest
import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"(?:\w+=\S+ )*(?:\.venv/bin/)?((?:make|pip|python|pytest|mpiexec|graphdiff) .*?)(?: +#.*)?")


def blocks(page):
    """The language and the text of each fenced block."""
    return _BLOCK.findall(page.read_text("utf-8"))


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(page):
    """Those in `sh` blocks and in the prose, without their settings and comments."""
    lines = [line for language, text in blocks(page) if language == "sh" for line in text.splitlines()]
    return [match[1] for match in map(_COMMAND.fullmatch, lines + code_spans(page)) if match]


def examples(page):
    """Each program, and the texts that it must print."""
    found = []
    for language, text in blocks(page):
        if language == "python":
            found.append((text, re.findall(r"^ *print\(.*\)  # (.*)", text, re.MULTILINE)))
        elif language == "output":
            found[-1][1].append(text)
    return found


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for number, (program, shown) in enumerate(examples(page), 1):
        file = Path(f"example{number}.py").absolute()
        file.write_text(program, "utf-8")
        with redirect_stdout(io.StringIO()) as printed:
            try:
                exec(compile(program, file, "exec"), namespace)
            except Exception as error:
                if not any(text.startswith(f"{type(error).__name__}:") for text in shown):
                    raise
                print(f"{type(error).__name__}: {error}")
        for text in shown:
            if not _includes(printed.getvalue(), text):
                sys.exit(f"Example {number} of {page.name} prints\n{printed.getvalue()}\nbut the page shows\n{text}")


def _includes(printed, shown):
    pattern = re.sub(r"\w+\.py:\d+", "...", f"...{shown.strip()}...")
    return doctest.OutputChecker().check_output(pattern, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))

"""The `graphdiff` command."""

import argparse
import os
import platform
import runpy
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import graphdiff
from codegen import cache


def run(script: str, arguments: Sequence[str]) -> None:
    """Run a script as Python would, with `tensorflow` resolving to graphdiff."""
    graphdiff.compat.install()
    sys.argv[:] = [script, *arguments]
    sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(os.path.abspath(script), run_name="__main__")


def show(arguments: argparse.Namespace) -> None:
    from graphdiff.export import to_dot, to_svg

    output = Path(arguments.output or Path(arguments.model).with_suffix(".svg"))
    draw = {".svg": to_svg, ".dot": to_dot, ".gv": to_dot}.get(output.suffix.lower())
    if draw is None:
        raise ValueError(f"the output must end in .svg or .dot, unlike {output}")
    with graphdiff.Graph().as_default() as graph:
        graphdiff.import_graph_def(arguments.model, name="")
    draw(graph, output, depth=arguments.depth)
    print(f"Wrote {output}")


def info(_: argparse.Namespace) -> None:
    from codegen.cpu.host import current_host, default_threads
    from codegen.llvm.binding import VERSIONS
    from codegen.ptx.devices import visible_devices, why_no_device

    host, entries = current_host(), cache.entries()
    features = [name for name in ("sse4.1", "avx2", "fma", "avx512f", "neon") if host.has(name)]
    cards = [f"{card.name} ({card.architecture}, {card.multiprocessors} multiprocessors)" for card in visible_devices()]
    facts = {
        "graphdiff": graphdiff.__version__,
        "Python": f"{platform.python_version()}, numpy {version('numpy')}, networkx {version('networkx')}",
        "Compiler": VERSIONS,
        "CPU": f"{host.cpu} ({host.triple}), {8 * host.vector_bytes}-bit vectors, {' '.join(features)}",
        "Threads": default_threads(),
        "GPU": ", ".join(cards) or f"none. {why_no_device()}",
        "Cache": f"{cache.folder()}, {len(entries):,} kernels in {sum(entries.values()) / 1e6:.1f} MB",
    }
    print("\n".join(f"{name:<10} {fact}" for name, fact in facts.items()))


def clear_cache(_: argparse.Namespace) -> None:
    entries = cache.entries()
    for path in entries:
        path.unlink(missing_ok=True)
    print(f"Removed {len(entries):,} kernels ({sum(entries.values()) / 1e6:.1f} MB) from {cache.folder()}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="graphdiff", description="Run TensorFlow 1 programs, and look at graphs.")
    parser.add_argument("--version", action="version", version=f"graphdiff {graphdiff.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    running = commands.add_parser("run", help="run a TensorFlow 1 script on graphdiff")
    running.add_argument("script", help="a Python file")
    running.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own arguments")
    running.set_defaults(action=run)

    drawing = commands.add_parser("show", help="draw a GraphDef file")
    drawing.add_argument("model", help="a GraphDef, in binary or in text")
    drawing.add_argument("-o", "--output", help="a .svg or .dot file (default: the model's name with .svg)")
    drawing.add_argument("--depth", type=int, help="how many levels of name scopes to open (default: what is readable)")
    drawing.set_defaults(action=show)

    commands.add_parser("info", help="print versions, the CPU, threads, GPUs and the cache").set_defaults(action=info)
    caching = commands.add_parser("cache", help="manage compiled code on disk").add_subparsers(
        required=True, metavar="ACTION"
    )
    caching.add_parser("clear", help="delete it all").set_defaults(action=clear_cache)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, and return the exit status."""
    parser, argv = _parser(), sys.argv[1:] if argv is None else argv
    arguments = parser.parse_args(argv[:2] if argv and argv[0] == "run" else argv)
    if arguments.action is run:  # The script's arguments and errors are its own.
        if not Path(arguments.script).is_file():
            parser.error(f"there is no script {arguments.script}")
        run(arguments.script, argv[2:])
        return 0
    try:
        arguments.action(arguments)
    except (OSError, ValueError, RuntimeError, ModuleNotFoundError) as error:
        print(f"graphdiff: {error}", file=sys.stderr)
        return 1
    return 0

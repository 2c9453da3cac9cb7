"""From LLVM IR text to code in this process, by way of the disk cache."""

import hashlib
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import llvmlite.binding as llvm

from codegen.cache import recall, remember
from codegen.cpu.host import Host
from codegen.cpu.objects import cache_key, joint_object_code
from codegen.llvm.binding import link, lock
from codegen.sizes import ceil_div

MOST_UNUSED_ROUTINES = 2048
ROUTINES_IN_A_BUNDLE = 8
"""LLVM spends as long on starting a module as on a small routine. But each routine's cache entry holds its bundle."""


class Code(NamedTuple):
    """A loaded routine. Its `address` is good for as long as its `library` lives."""

    address: int
    library: llvm.ResourceTracker


loaded: OrderedDict[tuple[str, Host], Code] = OrderedDict()
"""By text, the least recently used first."""


def load(texts: Iterable[str], host: Host, threads: int = 1) -> dict[str, Code]:
    """The code of each text. Those that no cache has are compiled on up to `threads` threads."""
    wanted = dict.fromkeys(texts)
    with lock:
        codes = {text: loaded[text, host] for text in wanted if (text, host) in loaded}
        for image, members in _images([text for text in wanted if text not in codes], host, threads).items():
            codes |= _link(image, members)
        for text, code in codes.items():
            loaded[text, host] = code
            loaded.move_to_end((text, host))
        while len(loaded) > MOST_UNUSED_ROUTINES:
            loaded.popitem(last=False)
    return codes


def _images(texts: Sequence[str], host: Host, threads: int) -> dict[bytes, list[str]]:
    """Objects, and the texts to take from each."""
    images: dict[bytes, list[str]] = defaultdict(list)
    missing: list[str] = []
    for text in texts:
        image = recall(_key(text, host))
        (missing if image is None else images[image]).append(text)

    def build(bundle: list[str]) -> None:
        image = joint_object_code({_symbol(text): text for text in bundle}, host)
        images[image] = bundle
        for text in bundle:
            remember(_key(text, host), image)

    _share_out(build, _bundles(missing, threads), threads)
    return images


def _bundles(texts: Sequence[str], threads: int) -> list[list[str]]:
    """Of about equal length, and as many for each thread."""
    rounds = ceil_div(len(texts), ROUTINES_IN_A_BUNDLE * threads)
    bundles: list[list[str]] = [[] for _ in range(min(len(texts), rounds * threads))]
    lengths = [0] * len(bundles)
    for text in sorted(texts, key=len, reverse=True):
        shortest = lengths.index(min(lengths))
        bundles[shortest].append(text)
        lengths[shortest] += len(text)
    return bundles


def _share_out(build: Callable[[list[str]], None], bundles: Sequence[list[str]], threads: int) -> None:
    """This thread works too. `concurrent.futures` would refuse any thread that outlives the main one."""
    waiting, errors = deque(bundles), list[BaseException]()

    def take() -> list[str] | None:
        with suppress(IndexError):
            return None if errors else waiting.popleft()
        return None

    def work() -> None:
        try:
            for bundle in iter(take, None):
                build(bundle)
        except BaseException as error:
            errors.append(error)

    others = []
    with suppress(RuntimeError):  # No more threads can be started.
        for _ in range(min(threads, len(bundles)) - 1):
            (other := threading.Thread(target=work, name="graphdiff compiler")).start()
            others.append(other)
    work()
    for other in others:
        other.join()
    if errors:
        raise errors[0]


def _link(image: bytes, texts: Sequence[str]) -> dict[str, Code]:
    symbols = {text: _symbol(text) for text in texts}
    library = link(image, symbols.values())
    return {text: Code(library[symbol], library) for text, symbol in symbols.items()}


def _symbol(text: str) -> str:
    return f"routine_{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def _key(text: str, host: Host) -> tuple[str, ...]:
    return _symbol(text), *cache_key(text, host)

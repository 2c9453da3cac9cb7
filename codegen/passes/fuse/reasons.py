"""Why a kernel is not part of those whose results it reads, for people."""

from collections.abc import Mapping

from codegen.kernels import Kernel
from codegen.passes.fuse.groups import Group, obstacle

_CYCLE = "another kernel may have to run between the two"


def explain_boundaries(kernels: Mapping[Group, Kernel], most_instructions: int) -> dict[Kernel, dict[Kernel, str]]:
    producers = {root: group for group in kernels for root in group.roots}
    return {
        kernel: {
            kernels[producer]: obstacle(producer, group, most_instructions) or _CYCLE
            for producer in dict.fromkeys(producers[node] for node in group.reads if node in producers)
        }
        for group, kernel in kernels.items()
    }

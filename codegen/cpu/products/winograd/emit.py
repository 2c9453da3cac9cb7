"""From a tiling to tasks."""

from collections.abc import Sequence

from codegen.cpu.host import Host
from codegen.cpu.products.winograd.convolution import convolution_tasks
from codegen.cpu.products.winograd.filter_gradient import filter_gradient_tasks
from codegen.cpu.products.winograd.guards import flag_non_finite, new_flag, only_if
from codegen.cpu.products.winograd.tilings import Tiling
from codegen.cpu.task import Task


def emit_tiling(tiling: Tiling, plain: Sequence[Task], host: Host, cores: int) -> list[Task]:
    """`plain` computes the same without transforms. It runs afterwards if any total is not finite."""
    flag, lower = new_flag(host)
    inspect = flag_non_finite(flag, tiling.product.dtype, host)
    if tiling.gradients:
        tasks = filter_gradient_tasks(tiling, tiling.gradients, inspect, host, cores)
    else:
        tasks = convolution_tasks(tiling, inspect, host, cores)
    return [lower, *tasks, *(only_if(flag, task, host) for task in plain)]

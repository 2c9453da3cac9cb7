"""Turns each kernel of a schedule into jobs for the GPU."""

from collections.abc import Callable
from typing import Any

from codegen import kernels
from codegen.ptx.kernels.job import Card, Job
from codegen.ptx.kernels.maps import map_jobs
from codegen.ptx.kernels.products import contraction_jobs
from codegen.ptx.kernels.reductions import reduction_jobs
from codegen.ptx.kernels.rows.region import region_jobs
from codegen.ptx.kernels.scans import scan_jobs
from codegen.ptx.kernels.scatters import scatter_jobs

_PLANNERS: dict[type, Callable[[Any, Card], list[Job]]] = {
    kernels.Map: map_jobs,
    kernels.Reduction: reduction_jobs,
    kernels.Contraction: contraction_jobs,
    kernels.Scan: scan_jobs,
    kernels.Scatter: scatter_jobs,
    kernels.RowRegion: region_jobs,
}


def jobs_for(kernel: kernels.Kernel, card: Card) -> list[Job]:
    return _PLANNERS[type(kernel)](kernel, card)

"""Tasks for the kernels that are plain loop nests: maps, reductions, scans and scatters."""

from codegen.cpu.nests.products import is_tiny
from codegen.cpu.nests.scatter import emit_scatter
from codegen.cpu.nests.tasks import emit_map, emit_reduction, emit_scan

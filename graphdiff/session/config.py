"""A session's options."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any


@dataclass(slots=True, kw_only=True)
class GPUOptions:
    """`visible_device_list`, such as `"1,0"`, picks the GPUs and their order.

    Device memory is always taken as it is needed, whatever `allow_growth` says, and nothing is reserved or capped: a
    session that uses a GPU warns about a `per_process_gpu_memory_fraction`.
    """

    allow_growth: bool = False
    per_process_gpu_memory_fraction: float = 0.0
    visible_device_list: str = ""
    allocator_type: str = ""
    force_gpu_compatible: bool = False


@dataclass(slots=True, kw_only=True)
class OptimizerOptions:
    """Every run is compiled, at every `global_jit_level`. No field has an effect."""

    DEFAULT, OFF, ON_1, ON_2 = 0, -1, 1, 2
    L1, L0 = 0, -1

    global_jit_level: int = 0
    opt_level: int = 0
    do_common_subexpression_elimination: bool = False
    do_constant_folding: bool = False
    do_function_inlining: bool = False


@dataclass(slots=True, kw_only=True)
class GraphOptions:
    """Options for TensorFlow's rewrites of a graph, which have no effect."""

    optimizer_options: OptimizerOptions = field(default_factory=OptimizerOptions)
    rewrite_options: Any = field(default_factory=SimpleNamespace)
    build_cost_model: int = 0
    infer_shapes: bool = False
    place_pruned_graph: bool = False


@dataclass(slots=True, kw_only=True)
class ConfigProto:
    """A session's options.

    `intra_op_parallelism_threads` is the number of CPU threads; 0 means `GRAPHDIFF_THREADS`, or else the usable cores.
    Kernels run one after another, which is within any `inter_op_parallelism_threads`. `device_count={"GPU": 0}` hides
    the GPUs, and `{"CPU": 2}` makes `/cpu:1` another name for the CPU. With `allow_soft_placement`, a request for a
    missing device is ignored. `log_device_placement` prints each op's device when it is first planned.
    """

    intra_op_parallelism_threads: int = 0
    inter_op_parallelism_threads: int = 0
    allow_soft_placement: bool = False
    log_device_placement: bool = False
    use_per_session_threads: bool = False
    device_count: dict[str, int] = field(default_factory=dict)
    gpu_options: GPUOptions = field(default_factory=GPUOptions)
    graph_options: GraphOptions = field(default_factory=GraphOptions)

    def __post_init__(self) -> None:
        self.device_count = dict(self.device_count or {})
        if not isinstance(self.gpu_options, GPUOptions):
            self.gpu_options = GPUOptions(**(self.gpu_options or {}))


class RunOptions:
    """Options of one run, which have no effect. `Session.profile` traces a run."""

    NO_TRACE, SOFTWARE_TRACE, HARDWARE_TRACE, FULL_TRACE = range(4)
    __slots__ = ("report_tensor_allocations_upon_oom", "trace_level")

    def __init__(self, *, trace_level: int = 0, report_tensor_allocations_upon_oom: bool = False) -> None:
        self.trace_level, self.report_tensor_allocations_upon_oom = trace_level, report_tensor_allocations_upon_oom


class RunMetadata:
    """Where TensorFlow records a trace. It stays empty."""

    __slots__ = ()

"""A session's options."""

from dataclasses import dataclass, field


@dataclass(slots=True, kw_only=True)
class GPUOptions:
    """`visible_device_list`, such as `"1,0"`, picks the GPUs and their order.

    Device memory is always taken as it is needed, whatever `allow_growth` says, and nothing is reserved or capped: a
    session that uses a GPU warns about a `per_process_gpu_memory_fraction`.
    """

    allow_growth: bool = False
    per_process_gpu_memory_fraction: float = 0.0
    visible_device_list: str = ""


@dataclass(slots=True, kw_only=True)
class OptimizerOptions:
    """Every run is compiled, at every `global_jit_level`."""

    DEFAULT, OFF, ON_1, ON_2 = 0, -1, 1, 2

    global_jit_level: int = 0


@dataclass(slots=True, kw_only=True)
class GraphOptions:
    """Holds the `OptimizerOptions`."""

    optimizer_options: OptimizerOptions = field(default_factory=OptimizerOptions)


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
    device_count: dict[str, int] = field(default_factory=dict)
    gpu_options: GPUOptions = field(default_factory=GPUOptions)
    graph_options: GraphOptions = field(default_factory=GraphOptions)

    def __post_init__(self) -> None:
        self.device_count = dict(self.device_count or {})
        if not isinstance(self.gpu_options, GPUOptions):
            self.gpu_options = GPUOptions(**(self.gpu_options or {}))

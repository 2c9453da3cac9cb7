"""Optimizers, schedules and checkpoints: `tf.train`."""

from graphdiff import _lazy, _surface
from graphdiff.train.adam import AdamOptimizer
from graphdiff.train.adaptive import AdadeltaOptimizer, AdagradOptimizer, RMSPropOptimizer
from graphdiff.train.checkpoints.latest import (
    checkpoint_exists,
    get_checkpoint_state,
    latest_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
    update_checkpoint_state,
)
from graphdiff.train.checkpoints.reading import CheckpointReader as NewCheckpointReader
from graphdiff.train.checkpoints.saver import Saver, SaverDef
from graphdiff.train.checkpoints.writing import remove_checkpoint
from graphdiff.train.gradient_descent import GradientDescentOptimizer, MomentumOptimizer
from graphdiff.train.moving_averages import ExponentialMovingAverage
from graphdiff.train.optimizer import Optimizer
from graphdiff.train.queues import start_queue_runners
from graphdiff.train.schedules import (
    cosine_decay,
    cosine_decay_restarts,
    exponential_decay,
    inverse_time_decay,
    linear_cosine_decay,
    natural_exp_decay,
    piecewise_constant,
    polynomial_decay,
)
from graphdiff.train.schedules import piecewise_constant as piecewise_constant_decay
from graphdiff.train.steps import create_global_step, get_global_step, get_or_create_global_step, global_step

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(
    globals(), {"compat.extras": "Coordinator", "export.graphdef.files": "write_graph"}
)

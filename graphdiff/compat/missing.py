"""What to say about a name of TensorFlow's that graphdiff lacks."""

import difflib
import re
from functools import cache

import graphdiff as tf
from graphdiff._surface import names_of

_FEED = "Input pipelines are out of scope: load the data with NumPy, and feed it to a tf.placeholder."
_ADVICE = {
    r"data|io\.(?!gfile)\w+|python_io|contrib\.data|keras\.datasets": _FEED,
    r"read_file|parse_\w*example|(image\.)?decode_\w+": _FEED,
    r"\w+(Reader|Queue|LenFeature)|train\.(\w*batch\w*|\w+_producer|Example|Features?|QueueRunner)": _FEED,
    r"estimator|feature_column|contrib\.(learn|tpu)|train\.(Supervisor|Scaffold|Monitored\w+|\w+Hook)": (
        "Estimators and managed sessions are out of scope: run a tf.Session in a loop, with a tf.train.Saver."
    ),
    r"enable_eager_execution|enable_v2_behavior|function|autodiff|GradientTape|contrib\.eager|compat\.v2|Module": (
        "Eager mode is out of scope: build a graph, differentiate it with tf.gradients, and run it in a tf.Session."
    ),
    r"keras\.(Input|models\.\w+|optimizers|callbacks|applications)": (
        "Of Keras there are layers, Sequential and Model to subclass: call them on tensors, and train with tf.train."
    ),
    r"sparse|Sparse\w+|sparse_(tensor|placeholder|add)\w*|ragged|RaggedTensor": (
        "Of sparse tensors there are tf.SparseTensor, tf.sparse.sparse_dense_matmul and tf.sparse.to_dense."
    ),
    r"distribute|contrib\.distribute|train\.(Server|ClusterSpec|replica_device_setter)": (
        "Train on many processes with graphdiff.distributed, which has Horovod's interface."
    ),
    r"train\.(import|export)_meta_graph": "Build the model again and restore its variables, or use tf.saved_model.",
    r"keras\.layers\.\w*(LSTM|GRU|RNN|Bidirectional)\w*": "Run a cell of tf.nn.rnn_cell with tf.nn.dynamic_rnn.",
    r"profiler|python\.client\.timeline": "Session.profile times a run, and writes a Chrome trace.",
    r"python\.debug": "Session.find_nan finds the op that makes a NaN.",
}
_SEARCHED = "nn math linalg random train losses initializers image signal summary layers debugging"


def describe_missing(dotted: str) -> str:
    """A message for a name such as `tensorflow.nn.gelu`."""
    if dotted.startswith("horovod."):
        return f"graphdiff has no {dotted}. Of horovod.tensorflow it has {', '.join(tf.distributed.__all__)}."
    path = re.sub(r"^(tensorflow|graphdiff)(\.compat\.v1)*(\.compat(?=\.contrib))?\.", "", dotted)
    return f"graphdiff has no tf.{path}. {_advice(path)}"


def _advice(path: str) -> str:
    for pattern, advice in _ADVICE.items():
        if re.match(rf"({pattern})($|\.)", path):
            return advice
    parent, _, last = path.rpartition(".")
    siblings = _siblings(parent)
    places = {**_places(), **{name: f"{parent}.{name}".lstrip(".") for name in siblings}}
    close = difflib.get_close_matches(last, places, cutoff=0.7)
    close = close or difflib.get_close_matches(last, siblings or places, n=1, cutoff=0)
    return f"The nearest that it has: {', '.join(f'tf.{places[name]}' for name in close)}."


def _siblings(parent: str) -> list[str]:
    """The public names in a namespace, if there is such a one."""
    namespace = tf
    for part in filter(None, parent.split(".")):
        if part not in dir(namespace):
            return []
        namespace = getattr(namespace, part)
    return [name for name in names_of(namespace) if not name.startswith("_")]


@cache
def _places() -> dict[str, str]:
    return {
        name: f"{parent}.{name}".lstrip(".") for parent in [*_SEARCHED.split()[::-1], ""] for name in _siblings(parent)
    }

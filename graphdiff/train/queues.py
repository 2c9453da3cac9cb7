"""The call with which TensorFlow 1 programs start their input threads."""

from typing import Any

from graphdiff.graph import GraphKeys
from graphdiff.graph.defaults import session_or_default


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[Any]:
    """The threads of the runners in a collection. graphdiff has no queues, so there are none but a program's own."""
    sess = session_or_default(sess)
    runners = sess.graph.get_collection(collection)
    return [thread for x in runners for thread in x.create_threads(sess, coord=coord, daemon=daemon, start=start)]

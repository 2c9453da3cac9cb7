"""Random graphs of reads, writes, control edges, host steps and computed shapes, against an op-by-op model."""

import random

import numpy as np
import pytest

import graphdiff as tf


def model(fetches, feeds, state):
    """Runs the needed ops one by one, in order of creation, and updates `state`."""

    def ancestors(ops):
        found, pending = set(), list(ops)
        while pending:
            op = pending.pop()
            if op not in found:
                found.add(op)
                pending += [x.op for x in op.inputs if x not in feeds] + op.control_inputs
        return found

    functions = {
        "AddV2": np.add,
        "FloorMod": np.mod,
        "Call": np.negative,
        "Fill": np.full,
        "Pack": lambda *xs: xs,
        "Size": np.size,
    }
    start, computed, writes = dict(state), {}, []
    for op in sorted(ancestors(x.op for x in fetches if x not in feeds), key=lambda op: op.index):
        if op.type == "Const":
            computed[op] = op.get_attr("value")
        elif op.type == "ReadVariableOp":
            seen = [write for write in writes if write.inputs[0] is op.inputs[0] and write in ancestors([op])]
            computed[op] = computed[seen[-1]] if seen else start[op.inputs[0]]
        elif op.type in ("Assign", "AssignAdd"):
            variable, x = op.inputs
            state[variable] = feeds.get(x, computed.get(x.op)) + state[variable] * (op.type == "AssignAdd")
            computed[op] = state[variable]
            writes.append(op)
        elif op.type not in ("VariableV2", "Placeholder"):
            computed[op] = functions[op.type](*(feeds.get(x, computed.get(x.op)) for x in op.inputs))
    return [feeds.get(x, computed.get(x.op)) for x in fetches]


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_agrees_with_the_model(programs, session, on_host, seed):
    rng = random.Random(seed)
    variables, fed = [tf.Variable(n) for n in range(3)], tf.placeholder(tf.int32, [])
    values = [fed, tf.constant(2), *(v.value() for v in variables)]
    makers = [
        lambda x, v: x + rng.choice(values),
        lambda x, v: v.read_value(),
        lambda x, v: v.assign(x),
        lambda x, v: v.assign_add(x),
        lambda x, v: on_host(np.negative, x),
        lambda x, v: tf.size(tf.fill([x % 5], x)),
    ]
    for _ in range(25):
        with tf.control_dependencies(rng.sample(values, rng.choice([0, 0, 1, 2]))):
            values.append(rng.choice(makers)(rng.choice(values), rng.choice(variables)))
            values[-1].set_shape([])
    session.run(tf.global_variables_initializer())
    state = {v.handle: n for n, v in enumerate(variables)}
    for _ in range(3):
        fetches, cut = (
            rng.sample(values, 4),
            rng.sample([x for x in values if x.op.type in ("AddV2", "Call")] + [fed], 1),
        )
        for _ in range(2):
            feeds = {x: rng.randrange(9) for x in [fed, *cut]}
            assert session.run(fetches, feeds) == model(fetches, feeds, state)
            assert session.run(variables) == list(state.values())

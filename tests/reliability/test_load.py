"""Sessions among threads, processes and signals, and over many runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphdiff as tf

TRAINING = """
def training(width=8, depth=2):
    '''A step adds 1 to `count` and to every element of `table`, and moves the weights.'''
    x = y = tf.placeholder(tf.float32, [None, width])
    for _ in range(depth):
        y = tf.tanh(y @ tf.Variable(tf.random_normal([width, width], 0, width**-0.5, seed=1)))
    count, table = tf.Variable(0), tf.Variable(tf.zeros([5, 3]), False)
    descent = tf.train.GradientDescentOptimizer(1e-3).minimize(tf.reduce_mean(y * y), count)
    return x, tf.group(descent, tf.scatter_add(table, tf.range(5), tf.ones([5, 3]))), count, table

def resident():
    import gc
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
"""


def test_eight_threads_share_a_session_and_lose_no_update(graph, session):
    total, table, x = tf.Variable(0.0), tf.Variable(tf.zeros([8, 2])), tf.placeholder(tf.float32, [None])
    session.run(tf.global_variables_initializer())

    def work(number):
        with graph.as_default():
            through_host = tf.py_func(lambda value: value, [tf.reduce_mean(x)], tf.float32) if number % 2 else 1.0
            step = [tf.assign(total, total + through_host), tf.scatter_add(table, [number, 0], tf.ones([2, 2]))]
        return [session.run(step, {x: np.ones(20_000 + turn % 3)})[0] for turn in range(200)]

    with ThreadPoolExecutor(8) as threads:
        assert sorted(np.ravel(list(threads.map(work, range(8))))) == list(range(1, 1601))
    assert session.run(table)[:, 1].tolist() == [1800] + [200] * 7


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_make_sessions_while_the_parent_compiles_and_runs(run_script, method):
    script = f"""
import multiprocessing

def work(size):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.int64, [None])
        return session.run(tf.reduce_sum(x % size + x), {{x: np.full(300_000, size)}}) // 300_000

def keep_busy():
    for size in range(1, 10**6):
        work(size)

if __name__ == "__main__":
    work(1)
    threading.Thread(target=keep_busy, daemon=True).start()
    with multiprocessing.get_context({method!r}).Pool(2, maxtasksperchild={1 if method == "fork" else None}) as pool:
        print(*pool.map(work, range(1, 9), 1))
"""
    assert run_script(script) == list("12345678")


def test_a_child_may_use_an_idle_session_and_is_refused_one_that_was_running(run_script):
    script = """
running, finish, count = threading.Event(), threading.Event(), tf.Variable(7)
idle, busy = (tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) for _ in range(2))
idle.run(count.initializer)
waiting = tf.py_func(lambda: running.set() or finish.wait(), [], tf.bool)
threading.Thread(target=busy.run, args=(waiting,)).start()
running.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    try:
        busy.run(waiting)
    except RuntimeError as error:
        print("forked" in str(error), idle.run(count + 1), busy.close(), flush=True)
    os._exit(0)
finish.set()
print(os.waitpid(child, 0)[1], busy.run(waiting))
"""
    assert run_script(script) == ["True", "8", "None", "0", "True"]


@pytest.mark.parametrize(("runs", "sessions"), [(10_000, 60), pytest.param(100_000, 2000, marks=pytest.mark.heavy)])
def test_memory_stays_flat(run_script, runs, sessions):
    script = f"""
def run(count):
    for turn in range(count):
        session.run([step, table], {{x: np.ones((1 + turn % 7, 8))}})

def open_and_close(count):
    for _ in range(count):
        with tf.Graph().as_default(), tf.Session() as session:
            x, step, *_ = training()
            session.run([tf.global_variables_initializer(), tf.Variable(tf.ones([50_000])).initializer])
            session.run(step, {{x: np.ones((100, 8))}})

x, step, _, table = training()
session = tf.Session()
session.run(tf.global_variables_initializer())
for repeat, count in (run, {runs}), (open_and_close, {sessions}):
    repeat(count // 5)
    before = resident()
    repeat(count)
    print(resident() - before)
"""
    growths = list(map(int, run_script(TRAINING + script, timeout=600)))
    print(growths)
    assert growths[0] < 256 << 10 and growths[1] < 4 << 20


@pytest.mark.parametrize("compiling", [False, True])
def test_an_interrupt_at_any_moment_leaves_the_variables_all_old_or_all_new(run_script, tmp_path, compiling):
    script = f"""
import random
os.environ["GRAPHDIFF_CACHE_DIR"] = {str(tmp_path)!r}
signal.signal(signal.SIGALRM, signal.default_int_handler)
x, step, count, table = training(16, 3)
session, rng, interrupts = tf.Session(), random.Random(0), 0
session.run(tf.global_variables_initializer())
state, ones = tf.global_variables(), np.ones((5000, 16), "f")
session.run(step, {{x: ones}})
for turn in range({60 if compiling else 300}):
    fetches = [step, tf.reduce_sum(tf.sin(x) ** (turn + 2) * x[:, :1], turn % 2)] if {compiling} else step
    old = session.run(state)
    try:
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, {0.04 if compiling else 0.0005}))
        session.run(fetches, {{x: ones}})
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interrupts += 1
    changed = {{not np.array_equal(a, b) for a, b in zip(old, session.run(state))}}
    assert len(changed) == 1
    # Another thread would wait for ever for a lock that the interrupt left held.
    other = threading.Thread(target=session.run, args=(fetches, {{x: ones}}), daemon=True)
    other.start()
    other.join(60)
    assert session.run(count) == old[state.index(count)] + 1 + changed.pop()
    assert (session.run(table) == session.run(count)).all()
import gc
print(interrupts > 5, gc.isenabled())
"""
    assert run_script(TRAINING + script) == ["True", "True"]


def test_the_interpreter_exits_with_sessions_open_and_running(run_script):
    script = """
x, step, *_ = training()
idle, busy = tf.InteractiveSession(), tf.Session()
idle.run(tf.global_variables_initializer())
idle.run(step, {x: np.ones((100_000, 8))})
limit = tf.placeholder(tf.float32, [])
endless = tf.while_loop(lambda y: y < limit, tf.cos, [0.0])
busy.run(endless, {limit: 0.5})
threading.Thread(target=busy.run, args=(endless, {limit: 2}), daemon=True).start()
time.sleep(0.05)
print("leaving")
"""
    assert run_script(TRAINING + script, timeout=60) == ["leaving"]

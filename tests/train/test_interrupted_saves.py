"""Each save here runs in a forked child, which is killed or runs out of room."""

import itertools
import os
import resource
import shutil
import signal
import sys

import numpy as np
import pytest

import graphdiff as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Model:
    """Every element of every variable holds the number of the save."""

    def __init__(self, session, folder):
        self.session, self.folder = session, folder
        with tf.device("/cpu:0"):  # A forked child cannot use a card.
            self.number = tf.placeholder(tf.int32, [])
            self.variables = [tf.Variable(tf.fill(shape, self.number)) for shape in ([3000], [], [50, 40])]
            self.saver, self.fill = tf.train.Saver(max_to_keep=1), tf.global_variables_initializer()

    def set(self, number):
        self.session.run(self.fill, {self.number: number})

    def save(self, step=None):
        self.saver.save(self.session, self.folder / "model", step)

    def start_afresh(self, step=None):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.set(1)
        self.save(step)

    def restored(self):
        self.set(0)
        self.saver.restore(self.session, tf.train.latest_checkpoint(self.folder))
        (number,) = np.unique(np.concatenate([np.ravel(x) for x in self.session.run(self.variables)]))
        return number

    def save_in_child(self, number, prepare, step=None):
        """0 if it finished, the code of its error, or minus the signal that ended it."""
        self.set(number)
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        status = 99
        try:
            prepare()
            self.save(step)
            status = 0
        except tf.errors.OpError as error:
            status = error.error_code
        finally:
            os._exit(status)


@pytest.fixture
def model(session, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # A kill leaves the page cache, so waiting proves nothing.
    return Model(session, tmp_path / "run")


def kill_before_call(count):
    """Die before the given one of the calls that can change a file."""
    changing, left = {"open", "writelines", "flush", "replace", "link", "remove"}, itertools.count(count, -1)

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in changing and next(left) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.setprofile(watch)


def limit_files(size, on_excess):
    def prepare():
        signal.signal(signal.SIGXFSZ, on_excess)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return prepare


@pytest.mark.parametrize("steps", [(None, None), (1, 2)], ids=["same prefix", "new prefix"])
def test_a_kill_at_any_call_leaves_the_old_checkpoint_or_the_new(model, steps):
    seen = []
    for point in itertools.count():
        model.start_afresh(steps[0])
        status = model.save_in_child(2, kill_before_call(point), steps[1])
        seen.append(model.restored())
        if status == 0:
            break
        assert status == -signal.SIGKILL
        # The next save starts from whatever was left, and is killed too.
        model.save_in_child(3, kill_before_call(point * 7 % 23), steps[1])
        assert model.restored() in (seen[-1], 3)
        model.set(4)
        model.save(steps[1])
        assert model.restored() == 4
        stem = "model" if steps[1] is None else "model-2"
        assert {x.name for x in model.folder.glob("model*")} == {f"{stem}.index", f"{stem}.data-00000-of-00001"}
    assert len(seen) > 15 and seen == sorted(seen) and set(seen) == {1, 2}


@pytest.mark.parametrize("size", [0, 1, 11_999, 12_002, 20_003])
def test_a_kill_or_a_full_disk_in_the_middle_of_the_data_keeps_the_old_checkpoint(model, size):
    model.start_afresh()
    before = sorted(os.listdir(model.folder))
    assert model.save_in_child(2, limit_files(size, signal.SIG_IGN)) == tf.errors.ResourceExhaustedError.error_code
    assert model.restored() == 1 and sorted(os.listdir(model.folder)) == before
    assert model.save_in_child(2, limit_files(size, signal.SIG_DFL)) == -signal.SIGXFSZ
    assert model.restored() == 1


def test_a_disk_that_fills_at_any_file_is_reported_and_loses_nothing(model, monkeypatch):
    def fail_at(count):
        left = itertools.count(count, -1)

        def fsync(_):
            if next(left) <= 0:
                raise OSError(28, "No space left on device")

        return lambda: monkeypatch.setattr(os, "fsync", fsync)

    for point in itertools.count():
        model.start_afresh()
        status = model.save_in_child(2, fail_at(point))
        assert model.restored() in (1, 2) and not list(model.folder.glob("*tempstate*"))
        if status == 0:
            break
        assert status == tf.errors.ResourceExhaustedError.error_code
    assert point > 6


def test_a_file_system_without_hard_links_can_be_saved_over(model, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    model.start_afresh()
    monkeypatch.setattr(os, "link", refuse)
    model.set(2)
    model.save()
    assert model.restored() == 2 and len(os.listdir(model.folder)) == 3

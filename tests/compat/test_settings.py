"""Flags and hyperparameters."""

import pytest

import graphdiff as tf


@pytest.fixture
def flags(monkeypatch):
    monkeypatch.setattr(tf.flags, "FLAGS", tf.flags.FlagValues())
    tf.flags.DEFINE_float("rate", 1, "")
    tf.flags.DEFINE_bool("train", True, "")
    tf.flags.DEFINE_list("sizes", "", "")
    tf.flags.DEFINE_enum("norm", "batch", ["batch", "layer"], "")
    return tf.flags.FLAGS


def test_the_first_read_parses_the_command_line(flags, monkeypatch):
    monkeypatch.setattr(
        "sys.argv", ["x", "-rate", "-2e-1", "--train=False", "--sizes=1,2", "--unknown", "--", "--norm"]
    )
    assert flags.flag_values_dict() == {"rate": -0.2, "train": False, "sizes": ["1", "2"], "norm": "batch"}
    flags.rate = 5
    assert flags.rate == 5


@pytest.mark.parametrize("argument", ["--rate=fast", "--rate", "--train=maybe", "--norm=group", "--unknown"])
def test_a_bad_flag_is_named(flags, argument):
    with pytest.raises(tf.flags.Error, match=argument):
        flags(["x", argument])


def test_flags_are_defined_once_and_may_be_required(flags):
    with pytest.raises(tf.flags.DuplicateFlagError):
        tf.flags.DEFINE_string("rate", "", "")
    tf.flags.DEFINE_string("data", None, "")
    tf.flags.mark_flag_as_required("data")
    with pytest.raises(tf.flags.IllegalFlagValueError, match="--data"):
        flags(["x"])


def test_hyperparameters_keep_their_types():
    settings = tf.contrib.training.HParams(rate=0.5, sizes=[1], act="relu", on=True)
    settings.parse("sizes=[2,3],on=false,act=tanh").override_from_dict({"rate": 2})
    assert settings.to_json() == '{"rate": 2.0, "sizes": [2, 3], "act": "tanh", "on": false}'
    for text in ["sizes=4", "on=2", "depth=1", "rate"]:
        with pytest.raises(ValueError):
            settings.parse(text)

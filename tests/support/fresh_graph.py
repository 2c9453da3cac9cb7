"""Fixtures for tests that build graphs."""

import pytest

import graphdiff as tf


@pytest.fixture(autouse=True)
def graph():
    """An empty default graph."""
    with tf.Graph().as_default() as fresh:
        yield fresh


@pytest.fixture
def session(graph):
    with tf.Session() as opened:
        yield opened

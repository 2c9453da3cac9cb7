"""Trains with each of the options named, as a Horovod script that `graphdiff run` starts."""

import sys

import horovod.tensorflow as hvd

from tests.support.jobs import report
from tests.support.shared_batch import OPTIONS, train

hvd.init()
report(hvd.rank(), {name: train(hvd.rank(), hvd.size(), OPTIONS[name]) for name in sys.argv[1:-1]})

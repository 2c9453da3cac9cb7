from types import SimpleNamespace

import pytest

from codegen.cpu import host
from graphdiff.distributed import job


@pytest.mark.parametrize(
    ("bindings", "quota", "setting", "expected"),
    [
        ([range(8)] * 3, 64, "", [3, 3, 2]),
        ([range(4), range(4), range(4, 8)], 64, "0", [2, 2, 4]),
        ([range(64)] * 2, 6, "", [3, 3]),
        ([range(1)] * 2, 64, "", [1, 1]),
        ([range(8)] * 2, 64, "7", [7, 7]),
    ],
    ids=["unbound", "bound to sockets", "in a container", "too few cores", "chosen"],
)
def test_each_rank_takes_its_share_of_a_larger_machine(bindings, quota, setting, expected, monkeypatch):
    cores = list(map(set, bindings))
    monkeypatch.setattr(job.Placer, "own_gpu", None)
    monkeypatch.setattr(host, "core_quota", lambda: quota)
    for rank, threads in enumerate(expected):
        monkeypatch.setenv("GRAPHDIFF_THREADS", setting)
        monkeypatch.setattr(host, "allowed_cores", cores[rank].copy)
        job._share_machine(SimpleNamespace(rank=rank, size=len(cores), allgather=lambda _: cores))
        assert host.default_threads() == threads

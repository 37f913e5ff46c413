from pathlib import Path

from pytest_gpuaccept import checks
from pytest_gpuaccept.model.catalogue import METRICS
from pytest_gpuaccept.model.facts import FACTS
from pytest_gpuaccept.core.metric import EVERY_LOAD
from pytest_gpuaccept.core.profile import Expect, Limit


def test_toml_can_hold_every_name():
    for name in METRICS:
        segments = name.split(".")
        assert not set(segments) & set(Limit.model_fields)
        assert not any(".".join(segments[:n]) in METRICS for n in range(1, len(segments)))


def test_the_check_that_owes_a_metric_exists():
    for metric in METRICS.values():
        if metric.check not in ("", EVERY_LOAD):
            module = "between_hosts" if metric.name.startswith(("nccl_peer", "nccl_fleet")) else metric.group
            assert f"def {metric.check}(" in Path(checks.__file__).with_name(f"test_{module}.py").read_text()


def test_every_fact_can_be_expected():
    assert set(Expect.model_fields) == {
        *FACTS,
        "gpu_count",
        "memory",
        "links",
        "sockets",
        "numa_nodes",
        "host_memory",
        "rdma_ports",
        "rdma_rate",
    }

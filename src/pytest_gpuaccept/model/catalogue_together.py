"""The metrics of the groups that test the cards together."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pytest_gpuaccept.model.collectives import COLLECTIVES, SIZE_NAMES
from pytest_gpuaccept.model.interconnect import LINK_TYPES
from pytest_gpuaccept.model.metric import EVERY_LOAD, Metric

_MOST_CARDS = 64
_PAIR = "Look at the links between the two cards: NVLink or xGMI, the PCIe switches, ACS and the IOMMU."
_LINK = (
    "Reseat the card or its bridge, and look at the baseboard's switches; replace the card if that does not mend it."
)
_NCCL = "Run with NCCL_DEBUG=INFO. Small messages point to latency, CPU binding and NUMA; large ones to the links."
_CORRUPT = (
    "Data was changed on its way between cards, or by one. See what the memory, compute, p2p and nvlink groups find."
)
_FABRIC = "Look at the adapters, cables and switches, and with NCCL_DEBUG=INFO at whether NCCL uses RDMA."
_TRAINING = "Look at the other groups' results, NCCL's settings, host load, and the torch and CUDA versions."


# fmt: off
def p2p() -> Iterator[Metric]:
    for prefix, check, how in (("p2p", "test_peer_copy", "with peer access"), ("p2p_staged", "test_peer_staged", "staged through the host")):
        metric = partial(Metric, group="p2p", check=check, better="higher", symptom="pair_speed", advice=_PAIR)
        for link in LINK_TYPES:
            # No check owes these, since a limit for one type of link asks nothing of the others.
            typed = partial(metric, check="", variant=link, headline=True)
            yield typed(f"{prefix}.bandwidth.{link}", "GB/s", f"One way, {how}", margin=0.15)
            yield typed(f"{prefix}.bidirectional.{link}", "GB/s", f"Both ways at once, summed, {how}", margin=0.15)
            yield typed(f"{prefix}.latency.{link}", "us", f"Median time to copy 8 bytes {how} and see it done, by the host's clock", better="lower")
            yield typed(f"{prefix}.of_link.{link}", "%", f"One way, {how}, over the path's raw rate")
            yield typed(f"{prefix}.bidirectional_of_link.{link}", "%", f"Both ways, {how}, over twice the path's raw rate", headline=False)
        yield metric(f"{prefix}.of_like_pairs", "%", "One way, over the upper quartile of like cards on like paths", check="")
        yield metric(f"{prefix}.wrong", "", "64-bit words that arrived changed, either way", better="lower", symptom="pair_wrong", built_in="always-zero", advice=_CORRUPT)
        yield metric(f"{prefix}.counted_on_pcie", "%", "Bytes that the source's PCIe counter saw leave, over those of one copy", better=None)
        yield metric(f"{prefix}.counted_on_nvlink", "%", "The same for its NVLink counter", better=None)
    atomics = partial(Metric, group="p2p", check="test_peer_atomics", better="higher", symptom="pair_speed", advice=_PAIR, headline=True)
    yield atomics("p2p_atomics.peer", "MOPS", "Contended atomic adds on the target's memory")
    yield atomics("p2p_atomics.local", "MOPS", "The same on the source's own")
    yield atomics("p2p_atomics.wrong", "", "Counters whose sum is wrong, either way", better="lower", symptom="pair_wrong", built_in="always-zero", advice=_CORRUPT, headline=False)


def nvlink() -> Iterator[Metric]:
    metric = partial(Metric, group="nvlink", check="test_links", better="lower", symptom="card_link_errors", advice=_LINK)
    state = partial(metric, better="higher", built_in="reference", headline=True)
    yield state("nvlink.active", "", "Active NVLink or xGMI links, against `expect.links` or else the most that a like card has", symptom="link_down")
    yield state("nvlink.speed", "GB/s", "The slowest active link, against the fastest of like cards", symptom="slow_link")
    yield metric("nvlink.degraded", "", "1 if the fabric says that the card's bandwidth is degraded", symptom="slow_link", built_in="zero")
    yield metric("nvlink.errors", "", "Errors that the links corrected, since the driver loaded", headline=True)
    yield metric("nvlink.recoveries", "", "Times that a link had to recover, or could not correct an error, since the driver loaded", built_in="warn-zero")
    growth = partial(metric, group="", check=EVERY_LOAD)
    yield growth("growth.nvlink_errors", "", "New errors that NVLink or xGMI corrected", built_in="warn-zero")
    yield growth("growth.nvlink_recoveries", "", "New recoveries and uncorrected errors of NVLink or xGMI", built_in="zero")
    yield growth("growth.nvlink_lost", "", "NVLink or xGMI links that went down", symptom="link_down", built_in="zero")


def nccl() -> Iterator[Metric]:
    metric = partial(Metric, group="nccl", better="higher", symptom="team_speed", advice=_NCCL, by_count=True)
    wrong = partial(metric, better="lower", symptom="team_wrong", built_in="always-zero", advice=_CORRUPT)
    for collective in COLLECTIVES:
        sourced = partial(metric, check="test_collective", variant=collective, by_method=True)
        for size in SIZE_NAMES.values():
            yield sourced(f"nccl.{collective}.{size}", "GB/s", "Bus bandwidth of the worst repeat", headline=True, margin=0.15)
            yield sourced(f"nccl_mean.{collective}.{size}", "GB/s", "Mean bus bandwidth of the repeats")
            yield sourced(f"nccl_deviation.{collective}.{size}", "GB/s", "Standard deviation of the repeats", better="lower")
        yield wrong(f"nccl_wrong.{collective}", "", "Wrong elements in a result", check="test_collective", variant=collective)
    # What all the hosts do together is no one host's fault.
    for prefix, check, whose, kind in (("nccl_peer", "test_host_pair", "this host and one other", "hardware"), ("nccl_fleet", "test_all_hosts", "all the hosts", "evidence")):
        for collective in COLLECTIVES if prefix == "nccl_peer" else COLLECTIVES[:1]:
            between: dict[str, Any] = {"check": check, "kind": kind, "advice": _FABRIC}
            for size in SIZE_NAMES.values():
                yield metric(f"{prefix}.{collective}.{size}", "GB/s", f"The worst repeat's bus bandwidth over {whose}", headline=True, margin=0.15 if prefix == "nccl_peer" else None, **between)
            yield wrong(f"{prefix}_wrong.{collective}", "", f"Wrong elements in a result over {whose}", **between)
    overlap = partial(metric, check="test_overlap", headline=True)
    yield overlap("nccl_overlap.gemm", "TFLOPS", "Each card's GEMM rate while an all-reduce runs beside it", margin=0.2)
    yield overlap("nccl_overlap.bandwidth", "GB/s", "That all-reduce's bus bandwidth", margin=0.2)
    yield overlap("nccl_overlap.time", "%", "Time for both at once, over the time for one after the other", better="lower")
    yield wrong("nccl_overlap.wrong", "", "Wrong elements in the product or the sum", check="test_overlap")


def scaling() -> Iterator[Metric]:
    metric = partial(Metric, group="scaling", check="test_scaling", better="higher", symptom="team_speed", advice=_NCCL, headline=True)
    for cards in range(1, _MOST_CARDS + 1):
        yield metric(f"scaling.cg.{cards}", "GFLOPS", "The built-in conjugate gradient on so many cards; no HPCG score", margin=0.15)
        yield metric(f"scaling.hpcg.{cards}", "GFLOPS", "The rating that the site's HPCG gives so many cards", margin=0.1)
    yield metric("scaling.gain", "%", "The least rise in throughput from one count of cards to the next", by_method=True)
    yield metric("scaling.efficiency", "%", "The lowest throughput for each card, over that of one card alone", by_method=True)
    yield metric("scaling.cg_bandwidth", "GB/s", "Bytes that the conjugate gradient must move on one card, each second", symptom="speed", by_method=True, margin=0.1)
    wrong = partial(metric, better="lower", symptom="team_wrong", advice=_CORRUPT, headline=False)
    yield wrong("scaling.residual", "", "The true residual after 50 iterations, over the first; at most 0.5", built_in="reference")
    yield wrong("scaling.wrong", "", "Grid points whose residual is not the true one, and solves that differ; or invalid HPCG runs", built_in="always-zero")


def training() -> Iterator[Metric]:
    metric = partial(Metric, group="training", check="test_training", better="higher", symptom="team_speed", advice=_TRAINING, headline=True)
    setting = partial(metric, kind="evidence", symptom="small_model", advice="Free the cards' memory, or change [workload.training].")
    yield setting("training.parameters", "million", "Parameters of the model")
    yield setting("training.batch", "", "Sequences that each card takes in a step")
    yield setting("training.sequence", "", "Tokens in a sequence")
    yield setting("training.steps", "", "Timed steps")
    yield setting("training.warmup", "", "Steps before those")
    yield metric("training.step_time", "ms", "Mean time of a step, on the slowest card", better="lower")
    yield metric("training.jitter", "%", "Standard deviation of the step time, over the mean", better="lower")
    yield metric("training.tokens", "tokens/s", "Tokens trained on by all cards", margin=0.1, by_count=True)
    yield metric("training.samples", "samples/s", "Sequences trained on by all cards")
    yield metric("training.throughput", "TFLOPS", "The model's operations on each card: 6 a parameter and token, and causal attention")
    yield metric("training.of_peak", "%", "That, over the profile's GEMM peak in the same dtype")
    yield metric("training.peak_memory", "GiB", "The most memory that torch had in use on the card", better=None)
    yield metric("training.own_time", "ms", "The card's own forward and backward pass, without waiting for others", better="lower", symptom="speed")
    yield metric("training.lag", "%", "That, beyond the median of the other like cards", better="lower", symptom="straggler")
    wrong = partial(metric, better="lower", symptom="team_wrong", built_in="always-zero", advice=_CORRUPT, headline=False)
    yield wrong("training.final_loss", "", "Mean loss of the cards in the last step", built_in=None, headline=True)
    yield wrong("training.loss_fall", "%", "Fall of the loss from the first step to the median of the second half; at least 1%", better="higher", built_in="reference")
    yield wrong("training.nonfinite", "", "Steps whose loss or gradient is NaN or infinite, on the cards that had one first", symptom="wrong")
    yield wrong("training.diverged", "", "Cards whose final weights differ from those of most like cards")
# fmt: on

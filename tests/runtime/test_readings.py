from pytest_gpuaccept.runtime.events import log_parser
from pytest_gpuaccept.runtime.readings import count_events


def test_a_count_holds_every_distinct_event_though_its_detail_names_five():
    codes = (79, 74, 62, 54, 136, 143, 48, 48)
    events = log_parser().feed("".join(f"NVRM: Xid (PCI:0000:18:00): {code}, pid=1\n" for code in codes))
    count = next(one for one in count_events("growth", "gpu0", events) if one.metric == "growth.xid_hardware")
    assert (count.value, count.detail.count("Xid")) == (8, 5)
    assert [event.code for event in count.events] == list(codes[:-1])
    assert (count.events[-1].component, count.events[-1].count) == ("memory", 2)

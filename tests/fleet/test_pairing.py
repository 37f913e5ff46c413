from itertools import combinations

import pytest

from pytest_gpuaccept.core.messages import Message
from pytest_gpuaccept.fleet.amendments import from_pairs
from pytest_gpuaccept.fleet.cross_host import HostResult
from pytest_gpuaccept.fleet.pairing import PairResult, isolate_faults, rounds


def hosts(count):
    return [f"n{number}" for number in range(count)]


def isolated(count, fails, how_many=3, measured=True):
    met = []

    def run_round(pairs):
        assert len({host for pair in pairs for host in pair}) == 2 * len(pairs)
        met.extend(pairs)
        failed, passed = HostResult(None, Message("why"), measured), HostResult(None, judged_anything=True)
        return [PairResult(pair, dict.fromkeys(pair, failed if fails(set(pair), met) else passed)) for pair in pairs]

    return isolate_faults(hosts(count), how_many, run_round), met


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8, 9, 128])
def test_all_pairs_meet_once_and_no_host_is_in_two_at_a_time(count):
    every = list(rounds(hosts(count), None))
    assert sorted(sorted(pair) for pairs in every for pair in pairs) == sorted(
        map(sorted, combinations(hosts(count), 2))
    )
    assert all(len({host for pair in pairs for host in pair}) == count - count % 2 for pairs in every)


def test_a_few_rounds_give_each_host_as_many_partners():
    assessed, met = isolated(128, lambda *_: False)
    assert len(met) == len(set(met)) == 3 * 64
    assert {(one.state, len(one.results)) for one in assessed.values()} == {("good", 3)}


@pytest.mark.parametrize("how_many", [1, 3, None])
@pytest.mark.parametrize(("count", "bad"), [(4, {"n0"}), (5, {"n4"}), (8, {"n0", "n7"}), (9, {"n1", "n2", "n5"})])
def test_the_bad_hosts_are_named_and_their_partners_cleared(count, bad, how_many):
    assessed, _ = isolated(count, lambda pair, _: pair & bad, how_many)
    assert {host: one.state for host, one in assessed.items()} == {
        host: "at fault" if host in bad else "good" for host in hosts(count)
    }
    assert not any(one.bad_links for one in assessed.values())


@pytest.mark.parametrize("how_many", [1, None])
def test_a_link_is_named_where_both_ends_pass_with_others(how_many):
    assessed, _ = isolated(6, lambda pair, _: pair == {"n0", "n5"}, how_many)
    assert {one.state for one in assessed.values()} == {"good"}
    assert [host for host, one in assessed.items() if one.bad_links] == ["n0", "n5"]
    (problem,) = from_pairs("n5", assessed["n5"], []).problems
    assert (problem.kind, problem.message[:32]) == ("evidence", "the link between n0 and n5 fails")


def test_with_no_good_host_no_one_is_sent_back_and_no_one_passes():
    assessed, _ = isolated(2, lambda *_: True)
    amendment = from_pairs("n0", assessed["n0"], [])
    assert ([problem.cause for problem in amendment.problems], amendment.results) == (["no_good_partner"], [])


@pytest.mark.parametrize("measured", [False, True])
def test_only_a_test_that_gave_no_value_gets_a_second_try(measured):
    assessed, _ = isolated(
        4, lambda pair, met: pair == {"n0", "n3"} and met.count(("n0", "n3")) == 1, measured=measured
    )
    assert bool(assessed["n0"].bad_links) == measured

from itertools import combinations

import pytest

from pytest_gpuaccept.fleet.evidence import evidence_of_pairs
from pytest_gpuaccept.fleet.pairing import Trial, investigate, rounds
from pytest_gpuaccept.fleet.steps import Step


def hosts(count):
    return [f"n{number}" for number in range(count)]


def investigated(count, fails, how_many=3, outcome="slow"):
    met = []

    def meet(pairs):
        assert len({host for pair in pairs for host in pair}) == 2 * len(pairs)
        met.extend(pairs)
        steps = {pair: dict.fromkeys(pair, Step(None)) for pair in pairs}
        return [Trial(pair, outcome if fails(set(pair), met) else "passed", "why", steps[pair]) for pair in pairs]

    return investigate(hosts(count), how_many, meet), met


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8, 9, 128])
def test_all_pairs_meet_once_and_no_host_is_in_two_at_a_time(count):
    every = list(rounds(hosts(count), None))
    assert sorted(sorted(pair) for pairs in every for pair in pairs) == sorted(
        map(sorted, combinations(hosts(count), 2))
    )
    assert all(len({host for pair in pairs for host in pair}) == count - count % 2 for pairs in every)


def test_a_few_rounds_give_each_host_as_many_partners():
    rulings, met = investigated(128, lambda *_: False)
    assert len(met) == len(set(met)) == 3 * 64
    assert {(ruling.state, len(ruling.trials)) for ruling in rulings.values()} == {("good", 3)}


@pytest.mark.parametrize("how_many", [1, 3, None])
@pytest.mark.parametrize(("count", "bad"), [(4, {"n0"}), (5, {"n4"}), (8, {"n0", "n7"}), (9, {"n1", "n2", "n5"})])
def test_the_bad_hosts_are_named_and_their_partners_cleared(count, bad, how_many):
    rulings, _ = investigated(count, lambda pair, _: pair & bad, how_many)
    assert {host: ruling.state for host, ruling in rulings.items()} == {
        host: "at fault" if host in bad else "good" for host in hosts(count)
    }
    assert not any(ruling.bad_links for ruling in rulings.values())


@pytest.mark.parametrize("how_many", [1, None])
def test_a_link_is_named_where_both_ends_pass_with_others(how_many):
    rulings, _ = investigated(6, lambda pair, _: pair == {"n0", "n5"}, how_many)
    assert {ruling.state for ruling in rulings.values()} == {"good"}
    assert [host for host, ruling in rulings.items() if ruling.bad_links] == ["n0", "n5"]
    (problem,) = evidence_of_pairs("n5", rulings["n5"], []).problems
    assert (problem.kind, problem.message[:32]) == ("evidence", "the link between n0 and n5 fails")


def test_with_no_good_host_no_one_is_sent_back_and_no_one_passes():
    rulings, _ = investigated(2, lambda *_: True)
    evidence = evidence_of_pairs("n0", rulings["n0"], [])
    assert ([problem.cause for problem in evidence.problems], evidence.steps) == (["no_good_partner"], [])


@pytest.mark.parametrize(("outcome", "stands"), [("broken", False), ("slow", True)])
def test_only_a_test_that_gave_no_value_gets_a_second_try(outcome, stands):
    rulings, _ = investigated(
        4, lambda pair, met: pair == {"n0", "n3"} and met.count(("n0", "n3")) == 1, outcome=outcome
    )
    assert bool(rulings["n0"].bad_links) == stands

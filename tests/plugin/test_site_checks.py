import pytest

from running import documented_example

MANY_ENDINGS = """
import sys
import pytest

def total(count):
    import torch
    return {"sum": torch.ones(count).sum(), "shape": torch.ones(2, 3).shape}

def refuses():
    assert 1 == 2, "not today"

def test_torch_stays_in_the_worker(gpu, greeting, telemetry, hw_profile):
    assert gpu.run(total, 5) == {"sum": 5.0, "shape": (2, 3)}
    assert gpu.run("os.getenv", "WHO") == greeting == hw_profile.of(gpu).site.env["WHO"]
    assert "torch" not in sys.modules
    assert telemetry.summary(gpu).highest("power") > 50

def test_pair(gpu_pair, judge):
    judge("launch.latency", gpu_pair.target.index, on=gpu_pair)

def test_plain_assert():
    assert 1 + 1 == 3

def test_assert_in_worker(gpu):
    gpu.run(refuses)

def test_bug():
    {}["key"]

def test_lambda(gpu):
    gpu.run(lambda: 1)

def test_nan(gpu, judge):
    judge("gemm.bf16", float("nan"), on=gpu)

def test_misspelt(gpus, judge):
    judge("gemm.bf61", 1, on=gpus)

def test_all_that_fell_short_at_once(gpu, judge):
    judge("gemm.bf16", 0, on=gpu)
    judge("gemm.fp32", 0, on=gpu)

@pytest.mark.xfail
def test_xfail_lifts_nothing(gpu, judge):
    judge("gemm.bf16", 0, on=gpu)

def test_skip_hides_nothing(gpu, judge):
    judge("gemm.bf16", 0, on=gpu)
    pytest.skip("never mind")

@pytest.mark.skip(reason="no such rack")
def test_skipped():
    pass

@pytest.fixture
def broken_teardown():
    yield
    raise OSError("gone")

def test_teardown(broken_teardown):
    pass
"""


def test_every_way_in_which_a_site_check_can_end(server, accept, site):
    site("import pytest\n@pytest.fixture\ndef greeting():\n    return 'dock'\n", "conftest.py")
    run = accept(server, site(MANY_ENDINGS), "-k", "test_site", "--hw-gpus=0,1", "--hw-set=site.env.WHO=dock")

    assert run.verdict == "REJECTED"
    cases = {case["id"].partition("::")[2]: case for case in run.record["cases"] if case["site"] and case["selected"]}
    assert {name: case["kind"] or case["outcome"] for name, case in cases.items() if "[gpu1" not in name} == {
        "test_torch_stays_in_the_worker[gpu0]": "passed",
        "test_pair[gpu0>gpu1]": "passed",
        "test_plain_assert": "hardware",
        "test_assert_in_worker[gpu0]": "hardware",
        "test_bug": "evidence",
        "test_lambda[gpu0]": "evidence",
        "test_nan[gpu0]": "evidence",
        "test_misspelt": "evidence",
        "test_all_that_fell_short_at_once[gpu0]": "hardware",
        "test_xfail_lifts_nothing[gpu0]": "hardware",
        "test_skip_hides_nothing[gpu0]": "hardware",
        "test_skipped": "skipped",
        "test_teardown": "evidence",
    }
    failures = run.failures()
    assert "module-level function" in failures["test_lambda[gpu0]"]
    assert "did you mean 'gemm.bf16'" in failures["test_misspelt"]
    assert failures["test_all_that_fell_short_at_once[gpu0]"].count("below the minimum") == 2
    assert "xfailed" not in run.output
    assert [m["subject"] for m in run.measured("launch.latency")] == ["gpu0>gpu1", "gpu1>gpu0"]


def test_the_documented_check_is_judged_and_reported_like_any_other(bare_server, accept, site, dock):
    source, profile = documented_example()
    (dock / "ours.toml").write_text(profile.replace("h100-sxm", "cpu"))
    options = (site(source), "-m", "compute", "-k", "fft")

    run = accept(bare_server, *options, profile="ours.toml")
    assert run.verdict == "PARTIAL"
    assert [(case.get("classname"), case.get("name")) for case in run.junit_cases()] == [
        ("site.test_site", f"test_fft[cpu{n}]") for n in (0, 1)
    ]
    assert [m["outcome"] for m in run.measured("custom.fft_error")] == ["passed", "passed"]

    run = accept(bare_server, *options, "--hw-set=limits.custom.fft_error.max=1e-12", profile="ours.toml")
    assert run.verdict == "REJECTED"
    assert "custom.fft_error" in (run.latest / "report.html").read_text()


def test_a_check_that_cannot_be_imported_is_missing_evidence(server, accept, site):
    run = accept(server, site("import no_such_module"), "-m", "health")
    assert (run.verdict, run.exit_code) == ("INCOMPLETE", 1)
    assert "No module named 'no_such_module'" in run.failures()["test_whole_run"]


# Each body, with the marks above it, and how it ends.
BODIES = {
    "passes": ("", "pass", "passed"),
    "asserts": ("", "assert 1 == 2", "hardware"),
    "raises": ("", "{}['key']", "evidence"),
    "skips": ("", "raise unittest.SkipTest('no rack')", "skipped"),
    "skips_by_pytest": ("", "pytest.skip('no rack')", "skipped"),
    "is_marked_skip": ("@unittest.skip('no rack')", "assert False", "skipped"),
    "xfails": ("@pytest.mark.xfail", "assert False", "hardware"),
    "xfails_at_once": ("", "pytest.xfail('known')", "hardware"),
    "is_expected_to_fail": ("@EXPECTED", "assert False", "hardware"),
    "is_expected_to_raise": ("@EXPECTED", "{}['key']", "evidence"),
    "passes_unexpectedly": ("@EXPECTED", "pass", "passed"),
    "breaks_a_limit_and_skips": ("", "self.judge('gemm.bf16', 0, on='gpu0'); raise unittest.SkipTest", "hardware"),
}
CLASS = """
import unittest
import pytest
EXPECTED = {expected}

class TestIt({base}):
    @pytest.fixture(autouse=True)
    def fixtures(self, judge):
        self.judge = judge
"""
AROUND_AND_WITHIN = """
import unittest

class Subtests(unittest.TestCase):
    def test_some_fail(self):
        for lane in range(4):
            with self.subTest(lane=lane):
                self.assertLess(lane % 2, 1)

    def test_one_raises(self):
        with self.subTest():
            {}["key"]

    def test_one_skips(self):
        for lane in range(2):
            with self.subTest(lane=lane):
                if lane:
                    self.skipTest("no such lane")

    def test_all_skip(self):
        with self.subTest():
            self.skipTest("no such lane")

    def test_a_skip_hides_nothing(self):
        with self.subTest():
            self.fail("wrong")
        self.skipTest("never mind")

    def test_left_out(self):
        pass

class SetUp(unittest.TestCase):
    def setUp(self):
        assert False

    def test_set_up(self):
        pass

class TearDown(unittest.TestCase):
    def tearDown(self):
        raise OSError("gone")

    def test_tear_down(self):
        self.skipTest("never mind")

class NoRack(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise unittest.SkipTest("no rack")

    def test_class_skips(self):
        pass
"""
SUBTESTS = """
import pytest

def test_some_fail(subtests):
    for lane in range(3):
        with subtests.test(lane=lane):
            assert lane != 1

@pytest.mark.xfail
def test_xfail(subtests):
    with subtests.test():
        assert False

def test_one_raises(subtests):
    with subtests.test():
        {}["key"]

def test_one_skips(subtests):
    with subtests.test():
        pytest.skip("no such lane")
    with subtests.test():
        pass

def test_all_skip(subtests):
    with subtests.test():
        pytest.skip("no such lane")
"""


def endings(run, module="test_site"):
    cases = (case for case in run.record["cases"] if case["id"].startswith(f"site/{module}.py"))
    return {case["check"].removeprefix("test_"): case["kind"] or case["outcome"] for case in cases}


def test_a_unittest_case_ends_as_the_plain_form_does(server, accept, site):
    methods = "".join(f"    {marks}\n    def test_{name}(self): {body}\n" for name, (marks, body, _) in BODIES.items())
    site(CLASS.format(expected="pytest.mark.xfail", base="") + methods, "test_site_plain.py")
    checks = site(CLASS.format(expected="unittest.expectedFailure", base="unittest.TestCase") + methods)
    run = accept(server, checks, "-k", "test_site", "--hw-gpus=0")

    assert run.verdict == "REJECTED"
    assert endings(run) == endings(run, "test_site_plain") == {name: one[-1] for name, one in BODIES.items()}
    assert ("14 failed" in run.output, "6 skipped" in run.output, "xfailed" in run.output) == (True, True, False)


def test_subtests_and_fixtures_of_unittest(bare_server, accept, site):
    run = accept(bare_server, site(AROUND_AND_WITHIN), "-k", "test_site and not left_out", profile="cpu")

    assert run.verdict == "REJECTED"
    assert endings(run) == {
        "some_fail": "hardware",
        "one_raises": "evidence",
        "one_skips": "passed",
        "all_skip": "skipped",
        "a_skip_hides_nothing": "hardware",
        "left_out": "deselected",
        "set_up": "evidence",
        "tear_down": "evidence",
        "class_skips": "skipped",
    }
    assert run.failures()["test_some_fail"] == "host: 1 not less than 1 (lane=1)\nhost: 1 not less than 1 (lane=3)"


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="this pytest has no subtests")
def test_pytests_own_subtests(bare_server, accept, site):
    run = accept(bare_server, site(SUBTESTS), "-k", "test_site", profile="cpu")

    assert run.verdict == "REJECTED"
    assert endings(run) == {
        "some_fail": "hardware",
        "xfail": "hardware",
        "one_raises": "evidence",
        "one_skips": "passed",
        "all_skip": "skipped",
    }


def test_a_module_that_skips_at_import_is_recorded_and_excuses_no_limit(bare_server, accept, site, dock):
    source, profile = documented_example()
    (dock / "ours.toml").write_text(profile.replace("h100-sxm", "cpu"))
    checks = site(f"import pytest\npytest.importorskip('no_such_module')\n{source}")
    run = accept(bare_server, checks, "-k", "test_processors or fft", profile="ours.toml")

    (module,) = (case for case in run.record["cases"] if case["site"])
    assert (module["id"], module["selected"]) == ("site/test_site.py::all", False)
    assert module["not_applicable"].startswith("could not import 'no_such_module'")
    assert run.verdict == "INCOMPLETE"
    assert "custom.fft_error" in run.failures()["test_whole_run"]


def test_a_forked_check_is_refused(bare_server, accept, site):
    run = accept(bare_server, site("import pytest\n@pytest.mark.forked\ndef test_it(): pass"), profile="cpu")
    assert (run.exit_code, "site/test_site.py::test_it: the marker `forked`" in run.output) == (4, True)
    assert run.record["verdict"] == "INCOMPLETE"


def test_a_check_that_pytest_cannot_call_blames_no_hardware(bare_server, accept, site):
    run = accept(bare_server, site("async def test_it(): pass"), "-k", "test_site", profile="cpu")
    assert run.verdict == "INCOMPLETE"


def test_a_limit_broken_in_a_fixtures_teardown_fails_in_the_terminal_too(bare_server, accept, site):
    fixture = "@pytest.fixture\ndef late(judge):\n    yield\n    judge('gemm_wrong.fp32', 1, on='cpu0')\n"
    run = accept(
        bare_server, site(f"import pytest\n{fixture}def test_it(late): pass"), "-k", "test_site", profile="cpu"
    )
    assert (run.verdict, "FAILED site/test_site.py::test_it" in run.output) == ("REJECTED", True)

"""A run that tests nothing is not green, and leaves no green file of an earlier build."""

import pytest

from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.reports.checksums import changed_files
from records import REAL_H100, accepted_run, save
from running import GREEN_JUNIT, Acceptance

COPIES = ("--junitxml=results.xml", "--html", "page.html")
LISTINGS = ("--co", "--setup-plan", "--setup-only", "--fixtures", "--fixtures-per-test", "--markers", "--cache-show")


@pytest.fixture
def earlier_build(dock):
    (dock / "results.xml").write_text(GREEN_JUNIT)
    (dock / "page.html").write_text("ACCEPTED")


def is_void(dock):
    return "<failure" in (dock / "results.xml").read_text() and "ACCEPTED" not in (dock / "page.html").read_text()


@pytest.mark.parametrize("option", [*LISTINGS, "--help"])
def test_strict_fails_a_listing(bare_server, accept, dock, earlier_build, option):
    run = accept(bare_server, option, "--hw-strict", "-k", "test_processors", *COPIES, profile="cpu")

    assert (run.exit_code, "no verdict" in run.output, is_void(dock)) == (1, True, True)
    assert not run.latest.exists()


def test_without_strict_a_listing_succeeds_but_writes_no_green_junit(bare_server, accept, dock):
    run = accept(bare_server, "--co", "--junitxml=results.xml", profile="cpu")
    assert (run.exit_code, list(run.failures(dock / "results.xml"))) == (0, ["test_whole_run"])


@pytest.mark.parametrize("hook", ["pytest_sessionstart", "pytest_collection_finish"])
def test_no_plugin_can_make_it_exit_0(bare_server, accept, dock, hook):
    (dock / "leaves.py").write_text(f"import pytest\ndef {hook}():\n    pytest.exit('fine', returncode=0)\n")
    run = accept(bare_server, "-p", "leaves", "-k", "test_processors", profile="cpu")
    assert (run.exit_code != 0, run.record["verdict"]) == (True, "INCOMPLETE")


@pytest.mark.parametrize("option", ["--hw-level=quik", "--hw-level", "--hw-strcit", "--timeout=soon", "--forked"])
def test_a_bad_option_voids_the_earlier_files(bare_server, accept, dock, earlier_build, option):
    assert (accept(bare_server, option, *COPIES, profile="cpu").exit_code, is_void(dock)) == (4, True)


def test_so_does_a_broken_conftest_with_the_files_named_in_the_ini_file(dock, preloaded, earlier_build):
    (dock / "pytest.ini").write_text(f"[pytest]\naddopts = --hw-profile=cpu {' '.join(COPIES)}\n")
    (dock / "conftest.py").write_text("import no_such_module")
    assert (Acceptance(dock, env=preloaded).wait().exit_code, is_void(dock)) == (4, True)


def test_with_no_option_of_ours_only_an_acceptances_files_are_voided(dock, preloaded, earlier_build):
    assert Acceptance(dock, "-m", "compute", "--bogus", *COPIES, env=preloaded).wait().exit_code == 4
    assert (dock / "results.xml").read_text() == GREEN_JUNIT

    (dock / "results.xml").write_text((REAL_H100 / "junit.xml").read_text())
    assert Acceptance(dock, "-m", "compute", "--bogus", *COPIES, env=preloaded).wait().exit_code == 4
    assert is_void(dock)


def exit_code_of(*arguments):
    try:
        return main(list(map(str, arguments)))
    except SystemExit as end:
        return end.code


@pytest.mark.parametrize("bad", [(REAL_H100, "--hw-profile=h1000"), (REAL_H100, "--hw-lang=xx"), ("absent",), ()])
def test_gpuaccept_judge_voids_them_too(dock, monkeypatch, earlier_build, bad):
    monkeypatch.chdir(dock)
    assert (exit_code_of("judge", *bad, *COPIES), is_void(dock)) == (4, True)


def test_a_fleet_voids_its_junit_file_and_leaves_the_hosts_page(dock, monkeypatch, earlier_build):
    monkeypatch.chdir(dock)
    assert exit_code_of("fleet", "run", "--hw-level=quik", *COPIES) == 4
    assert ("<failure" in (dock / "results.xml").read_text(), (dock / "page.html").read_text()) == (True, "ACCEPTED")


def test_but_never_a_file_of_a_saved_run(tmp_path):
    folder, lone = save(accepted_run(), tmp_path), tmp_path / "lone.json"
    lone.write_bytes((folder / "run.json").read_bytes())

    assert exit_code_of("judge", tmp_path / "latest", f"--junitxml={folder}/junit.xml", "--bogus") == 4
    assert exit_code_of("judge", lone, f"--html={lone}", "--bogus") == 4
    assert (changed_files(folder), lone.read_bytes()) == ([], (folder / "run.json").read_bytes())

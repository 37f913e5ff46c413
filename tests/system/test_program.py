import sys

import pytest

from pytest_gpuaccept.core.errors import Fault
from pytest_gpuaccept.core.messages import msg
from pytest_gpuaccept.core.profile import Tool
from pytest_gpuaccept.system.program import Runner, find_program, need_program
from running import is_alive, wait_until


def run(script, *args, deadline=30, **env):
    return Runner(Tool(env=env)).run([sys.executable, "-SIc", script, *args], deadline)


def test_arguments_meet_no_shell_and_the_environment_stays_out_of_the_evidence():
    output = run(
        "import os, sys; print(sys.argv[1], len(os.environ['TOKEN'])); sys.exit('no')", "$(id)", TOKEN="s3cret"
    )
    assert (output.stdout, output.last_line, output.status) == ("$(id) 6\n", "no", 1)
    assert "s3cret" not in output.transcript()


def test_a_hung_program_is_ended_with_a_child_in_another_process_group():
    script = "import os, time\nif not os.fork(): os.setpgid(0, 0); print(os.getpid(), flush=True)\ntime.sleep(600)"
    output = run(script, deadline=2)
    assert (output.timed_out, output.status) == (True, None)
    wait_until(lambda: not is_alive(int(output.stdout)), seconds=10)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_program_that_prints_without_end_is_ended_and_has_failed(stream):
    output = run(f"import sys\nwhile True: sys.{stream}.write('x' * 2**16)", deadline=600)
    kept = getattr(output, stream)
    assert kept.endswith("[the rest of the output was cut]\n")
    assert len(kept) < 8 * 2**20 + 100
    assert (output.ending, output.timed_out, bool(output.status)) == ("printed more than 8 MiB", False, True)


def test_output_that_was_cut_is_no_success_though_the_program_ended_well():
    assert run("print('x' * 2**23, 'FAILED')").status


def test_a_configured_path_rules_out_every_other_place(tmp_path):
    assert find_program("sh")
    assert find_program("sh", str(tmp_path)) is None


@pytest.mark.parametrize(("suite", "missing"), [(False, "ib_write_bw"), (True, "perftest")])
def test_a_missing_program_is_named_with_its_key(tmp_path, suite, missing):
    with pytest.raises(Fault, match=f"^{missing} was not found at {tmp_path}$") as raised:
        need_program("ib_write_bw", "perftest", Tool(path=str(tmp_path)), msg("Install it"), suite=suite)
    assert raised.value.problem.remedy == "Install it, or give its path as site.tools.perftest.path."

import base64
import io
import tarfile

import pytest

from pytest_gpuaccept import __version__
from pytest_gpuaccept.cli.main import main
from pytest_gpuaccept.fleet.protocol import JobSpec, encode
from pytest_gpuaccept.fleet.remote_job import RemoteJob


def archive(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, kind, content in members:
            info = tarfile.TarInfo(name)
            info.type, info.size, info.linkname = kind, len(content) * (kind == tarfile.REGTYPE), content
            tar.addfile(info, io.BytesIO(content.encode()))
    return packed.getvalue()


def delivered(folder, packed):
    job = RemoteJob("n1", JobSpec("pytest", [], 60), folder)
    messages = [
        ("hello", {"version": __version__, "ssh": ""}),
        ("data", base64.b64encode(packed).decode()),
        ("ended", 0),
    ]
    for line in (b"Welcome to n1\n" + b"".join(encode(*message) for message in messages)).splitlines():
        job.on_stdout(line)
    job.finish()
    return job


def test_a_login_scripts_greeting_does_no_harm(tmp_path):
    job = delivered(tmp_path, archive(("run/evidence/a.log", tarfile.REGTYPE, "x")))
    assert (job.trouble, (job.run_folder / "evidence/a.log").read_text()) == ("", "x")
    assert (tmp_path / "console.txt").read_text() == "Welcome to n1\n"


@pytest.mark.parametrize(
    "members",
    [
        [("run/../../n2/run.json", tarfile.REGTYPE, "x")],
        [("{tmp}/outside", tarfile.REGTYPE, "x")],
        [("run/evidence", tarfile.SYMTYPE, "{tmp}"), ("run/evidence/outside", tarfile.REGTYPE, "x")],
        [("run/run.json", tarfile.LNKTYPE, "../../fleet.json")],
        [("run/pipe", tarfile.FIFOTYPE, "")],
        [("run/a", tarfile.REGTYPE, "x"), ("run/a", tarfile.REGTYPE, "y")],
        [("run/a", tarfile.REGTYPE, "x"), ("run/SHA256SUMS", tarfile.REGTYPE, f"{'0' * 64}  a\n")],
    ],
    ids=["upwards", "absolute", "symlink", "hard link", "fifo", "twice", "wrong sum"],
)
def test_nothing_lands_outside_the_hosts_folder(members, tmp_path):
    packed = archive(
        *((name.format(tmp=tmp_path), kind, content.format(tmp=tmp_path)) for name, kind, content in members)
    )
    job = delivered(tmp_path / "hosts/n1", packed)
    assert (job.run_folder, job.trouble.partition(" (")[0]) == (None, "the host's run folder was refused")
    assert [path.name for path in tmp_path.rglob("*")] == ["hosts", "n1", "console.txt"]


def test_a_cut_off_archive_is_no_run(tmp_path):
    assert (
        delivered(tmp_path, archive(("run/a", tarfile.REGTYPE, "".join(map(str, range(9999)))))[:5000]).run_folder
        is None
    )


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--hosts=-oProxyCommand=x"], "is not a host's name"),
        (["--hosts=a;b"], "is not a host's name"),
        (["--hosts=../a"], "is not a host's name"),
        (["--hosts=node[1-"], "is not a node set"),
        (["--hosts-file=absent"], "No such file"),
        ([], "no host is named"),
        (["--resume"], "there is no fleet run"),
        (["--hosts=a", "--hw-profile=h10"], "did you mean"),
        (["--hosts=a", "--hw-profile=cpu", "--hw-set=limits.gem=1"], "unknown metric"),
    ],
)
def test_bad_input_is_refused_before_any_host_is_asked(options, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    assert main(["fleet", "run", *options]) == 4
    assert says in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

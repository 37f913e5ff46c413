from pathlib import Path

import pytest

pytest.register_assert_rewrite("running")

from running import ROOT, Acceptance  # noqa: E402
from standins.server import Server  # noqa: E402


@pytest.fixture
def server(tmp_path):
    """Eight healthy H100s."""
    return Server(tmp_path / "server")


@pytest.fixture
def bare_server(tmp_path):
    """A machine with no GPU, whatever this one has."""
    return Server(tmp_path / "bare", cards=0)


@pytest.fixture
def dock(tmp_path):
    """The folder in which the user types pytest."""
    (tmp_path / "dock").mkdir()
    return tmp_path / "dock"


@pytest.fixture
def start(dock):
    started = []

    def start(server, *options, profile=..., env=None, **how):
        profile, how["env"] = server.profile if profile is ... else profile, server.env | (env or {})
        options = (f"--hw-sysroot={server.root}", *([f"--hw-profile={profile}"] if profile else []), *options)
        started.append(Acceptance(dock, *options, standin=server.save(), **how))
        return started[-1]

    yield start
    for acceptance in started:
        acceptance.process.kill()


@pytest.fixture
def accept(start):
    return lambda *args, **how: start(*args, **how).wait()


@pytest.fixture
def site(tmp_path):
    """Writes a site's checks, and returns the option that loads them."""

    def write(source, name="test_site.py"):
        (tmp_path / "site").mkdir(exist_ok=True)
        (tmp_path / "site" / name).write_text(source)
        return f"--hw-checks={tmp_path / 'site'}"

    return write


@pytest.fixture
def samples() -> Path:
    folder = ROOT.parent / "shared/samples"
    if not folder.is_dir():
        pytest.skip("other people's tool output is not part of this project, and ../shared/samples is absent")
    return folder

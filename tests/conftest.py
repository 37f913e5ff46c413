import gc
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("running")

from running import HAS_TORCH, ROOT, TESTS, Acceptance, fork_server  # noqa: E402
from standins.server import Server  # noqa: E402

LONGEST = ("healthy_cards_are_accepted", "_properties.py", "test_series.py", "test_installing.py", "test_ranks.py")
FORK_SERVER = pytest.StashKey[dict]()

if not HAS_TORCH:
    collect_ignore = ["workloads"]

# A background job, or one under nohup, has these ignored, and so would every run that a test signals. A handler is
# not inherited.
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """A whole folder of tests runs in parallel, unless -n says otherwise. They mostly wait for other processes."""
    folders = [Path(arg).resolve() for arg in config.args]
    ours = all(folder.is_dir() and folder.is_relative_to(TESTS) for folder in folders)
    if (
        ours
        and getattr(config.option, "numprocesses", 0) is None
        and not (config.option.usepdb or hasattr(config, "workerinput"))
    ):
        config.option.numprocesses, config.option.dist = min(8, len(os.sched_getaffinity(0)) + 3), "loadgroup"
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput |= {"fork_server": shared_fork_server(node.config), "dist": node.config.option.dist}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Otherwise the garbage collector walks all of torch again and again, as for each record that a test reads."""
    gc.set_threshold(200_000)
    try:
        return (yield)
    finally:
        gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Long tests start first, and the tests that share a module's fixture stay on one worker."""
    if getattr(config, "workerinput", {}).get("dist") != "loadgroup":
        return
    # A worker knows only the options that were typed.
    config.option.loadgroup = True
    for item in items:
        definitions = (found[-1] for found in item._fixtureinfo.name2fixturedefs.values())
        if any(definition.scope == "module" for definition in definitions):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: (not any(name in item.nodeid for name in LONGEST), "dock" not in item.fixturenames))


def shared_fork_server(config):
    if FORK_SERVER not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[FORK_SERVER] = stack.enter_context(fork_server())
    return config.stash[FORK_SERVER]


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


@pytest.fixture(scope="session")
def preloaded(pytestconfig):
    """The environment under which a run's processes are forked, with their imports done."""
    return getattr(pytestconfig, "workerinput", {}).get("fork_server") or shared_fork_server(pytestconfig)


@pytest.fixture
def start(dock, preloaded):
    started = []

    def start(server, *options, profile=..., env=None, own_processes=False, **how):
        """With `own_processes`, each starts afresh as for a user, for a test that looks at them or signals them."""
        profile = server.profile if profile is ... else profile
        how["env"] = server.env | ({} if own_processes else preloaded) | (env or {})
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

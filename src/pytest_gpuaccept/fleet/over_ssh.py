"""ClusterShell over SSH, with the user's own configuration of both."""

import configparser
import re
import shlex
from pathlib import Path
from typing import Any

from ClusterShell.Defaults import config_paths
from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError
from ClusterShell.Task import task_self, task_terminate

from pytest_gpuaccept.fleet.errand import LOOK_EVERY, Errand
from pytest_gpuaccept.core.errors import BadInput

_CONNECT_SECONDS = 15
_MOST_HOSTS = 100_000


def expand(node_set: str) -> list[str]:
    try:
        if len(nodes := NodeSet(node_set)) > _MOST_HOSTS:
            raise BadInput(f"'{node_set}' names {len(nodes)} hosts")
    except (NodeSetException, GroupResolverError) as error:
        raise BadInput(f"'{node_set}' is not a node set, such as node[001-128]: {error}") from None
    return list(nodes)


class Ssh:
    def __init__(self, config_file: Path | None) -> None:
        # The first task imports the library's worker, which is not safe in several threads at once.
        task_self()
        # The library leaves clush.conf to the clush command.
        clush = configparser.ConfigParser(interpolation=None)
        try:
            clush.read(config_paths("clush.conf"))
        except (configparser.Error, UnicodeError) as error:
            raise BadInput(f"clush.conf cannot be read: {error}") from None
        self._info: dict[str, Any] = {
            key: clush.get("Main", key, fallback="") for key in ("ssh_user", "ssh_path", "ssh_options")
        }
        self._info["connect_timeout"] = _CONNECT_SECONDS
        if config_file:
            self._info["ssh_options"] += f" -F {shlex.quote(str(config_file))}"

    def carry(self, errand: Errand, command: str) -> None:
        task, handler = task_self(), _Handler(errand)
        try:
            for key, value in self._info.items():
                task.set_info(key, value)
            # Else it would keep every line, and a run folder is many.
            task.set_default("stdout_msgtree", False)
            task.set_default("stderr_msgtree", False)
            handler.worker = task.shell(command, nodes=errand.host, handler=handler, stderr=True, tree=False)
            handler.worker.write(errand.request)
            task.timer(LOOK_EVERY, handler, interval=LOOK_EVERY, autoclose=True)
            task.resume()
        finally:
            task_terminate()

    def address_of(self, errand: Errand) -> str:
        """The name may be an alias that only our own SSH configuration knows."""
        reached_at = re.fullmatch(r"\S+ \d+ (\d{1,3}(?:\.\d{1,3}){3}) \d+", errand.connection)
        return reached_at[1] if reached_at else errand.host

    def close(self) -> None:
        pass


class _Handler(EventHandler):  # type: ignore[misc]
    def __init__(self, errand: Errand) -> None:
        super().__init__()
        self._errand, self._hung_up = errand, False
        self.worker: Any = None

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        (self._errand.hear if sname == "stdout" else self._errand.overhear)(msg)

    def ev_timer(self, timer: Any) -> None:
        if self._errand.is_given_up():
            self.worker.abort()
        elif self._errand.hang_up.is_set() and not self._hung_up:
            self._hung_up = True
            self.worker.set_write_eof()

"""Collect the shipped and the site's checks, under ids that are the same on every install."""

import importlib
import os
from collections.abc import Generator
from itertools import permutations
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_gpuaccept.core.device import Card
from pytest_gpuaccept.core.errors import BadInput, nearest_hint
from pytest_gpuaccept.core.names import GROUPS, SITE_GROUP
from pytest_gpuaccept.workers.membership import Seat
from pytest_gpuaccept.core.record import BETWEEN_HOSTS, Case

_SHIPPED = Path(__file__).resolve().parents[1] / "checks"
_SHIPPED_PREFIX, _SITE_PREFIX = "gpuaccept/", "site/"
_NOT_WITHOUT_CARDS = (f"{_SHIPPED_PREFIX}test_host.py", f"{_SHIPPED_PREFIX}test_rdma.py")
_CARD_FIXTURES = {"gpu", "gpus", "gpu_pair"}


class _Checks(pytest.Module):
    def funcnamefilter(self, name: str) -> bool:
        # Whatever the surrounding project's python_functions says.
        return name.startswith("test_") or super().funcnamefilter(name)


class _ShippedChecks(_Checks):
    def _getobj(self) -> ModuleType:
        # By name, since importing by path fails when a checkout lies beside the installed copy.
        return importlib.import_module(f"pytest_gpuaccept.checks.{self.path.stem}")


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        self.cards: list[Card] = []
        self.ports: list[str] = []
        self._ids = {file: _SHIPPED_PREFIX + file.name for file in sorted(_SHIPPED.glob("test_*.py"))}
        if not Seat.of(os.environ):
            self._ids = {file: module for file, module in self._ids.items() if module != BETWEEN_HOSTS}
        for folder in config.option.hw_checks:
            self._add_site_checks(Path(folder).expanduser())
        self._planned: dict[str, Case] = {}
        self._rank: dict[tuple[str, ...], int] = {}
        given = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        # With paths given, the shipped checks are still collected, so that the report can say what was left out.
        self._wanted = [self._as_id(arg) for arg in given]
        self._others = [arg for arg, wanted in zip(given, self._wanted, strict=True) if wanted is None]
        config.args = [*map(str, self._ids), *self._others]

    def plan(self, selected: list[pytest.Item]) -> list[Case]:
        """Every case, whether or not it was then deselected, by whatever means."""
        chosen = [self._planned.get(item.nodeid) or self._case(item) for item in selected]
        ids = {case.id for case in chosen}
        left_out = [
            case.model_copy(update={"selected": False}) for case in self._planned.values() if case.id not in ids
        ]
        seen = {case.id.partition("::")[0] for case in (*chosen, *left_out)}
        for file, module in self._ids.items():
            if module not in seen and file.parent == _SHIPPED and self.cards:
                left_out.append(Case(id=f"{module}::all", group=file.stem.removeprefix("test_"), selected=False))
        return chosen + left_out

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        if (nodeid := self._ids.get(module_path.resolve())) is None:
            return None
        kind = _ShippedChecks if nodeid.startswith(_SHIPPED_PREFIX) else _Checks
        module: pytest.Module = kind.from_parent(parent, path=module_path, nodeid=nodeid)
        return module

    # First, so that the card leads the id: test_gemm[gpu3-bf16].
    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        names = [card.name for card in self.cards]
        if "gpu" in metafunc.fixturenames:
            metafunc.parametrize("gpu", names, indirect=True)
        if "gpu_pair" in metafunc.fixturenames:
            metafunc.parametrize("gpu_pair", list(map(">".join, permutations(names, 2))) or names, indirect=True)
        if "rdma_port" in metafunc.fixturenames:
            metafunc.parametrize("rdma_port", self.ports, indirect=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        if not isinstance(made, list):
            return made
        made = list(filter(self._has_its_hardware, made))
        for item in made:
            if isinstance(item, pytest.Item):
                case = self._planned[item.nodeid] = self._case(item)
                self._rank.setdefault(_load_of(case), len(self._rank))
        return made

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        cases = {item: self._planned.get(item.nodeid) or self._case(item) for item in items}
        usable = {card.name for card in self.cards if card.selection == "selected"}
        dropped = [item for item in items if not (usable.issuperset(cases[item].cards) and self._is_wanted(item))]
        if dropped:
            config.hook.pytest_deselected(items=dropped)
        order = (*GROUPS, SITE_GROUP)

        def place(item: pytest.Item) -> tuple[int, int]:
            return order.index(cases[item].group), self._rank.get(_load_of(cases[item]), 0)

        items[:] = sorted(set(items) - set(dropped), key=lambda item: (*place(item), _natural(item.nodeid)))

    def _has_its_hardware(self, item: pytest.Item | pytest.Collector) -> bool:
        """With no card, or no port, there is one cause to report, not a page of them."""
        fixtures = set(getattr(item, "fixturenames", ()))
        if not self.cards and (_CARD_FIXTURES & fixtures or item.nodeid.startswith(_NOT_WITHOUT_CARDS)):
            return False
        return bool(self.ports) or "rdma_port" not in fixtures

    def _add_site_checks(self, given: Path) -> None:
        folder = given.resolve()
        files = sorted({*folder.rglob("test_*.py"), *folder.rglob("*_test.py")}) if folder.is_dir() else []
        if not files:
            raise BadInput(
                f"--hw-checks: {given} " + ("holds no test_*.py file" if folder.is_dir() else "is not a folder")
            )
        for file in files:
            nodeid = _SITE_PREFIX + file.relative_to(folder).as_posix()
            if nodeid in self._ids.values() and self._ids.get(file.resolve()) != nodeid:
                raise BadInput(f"--hw-checks: two folders hold {file.relative_to(folder)}; rename one")
            self._ids[file.resolve()] = nodeid

    def _as_id(self, arg: str) -> str | None:
        """The id that an argument selects among the checks; None if it is some other path."""
        path, separator, rest = arg.partition("::")
        if module := path if path in self._ids.values() else self._ids.get(Path(path).resolve()):
            return module + separator + rest
        if path.startswith(_SHIPPED_PREFIX) and not Path(path).exists():
            raise BadInput(f"there are no checks {path}{nearest_hint(path, self._ids.values())}")
        return None

    def _is_wanted(self, item: pytest.Item) -> bool:
        if not self._wanted or any(
            item.path.resolve().is_relative_to(Path(arg.partition("::")[0]).resolve()) for arg in self._others
        ):
            return True
        return any(f"{item.nodeid}::".startswith((f"{wanted}::", f"{wanted}[")) for wanted in self._wanted if wanted)

    def _case(self, item: pytest.Item) -> Case:
        parameters = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        cards = [name for key in ("gpu", "gpu_pair") if key in parameters for name in parameters.pop(key).split(">")]
        if not cards and "gpus" in getattr(item, "fixturenames", ()):
            cards = [card.name for card in self.cards if card.selection == "selected"]
        port = parameters.pop("rdma_port", "")
        return Case(
            id=item.nodeid,
            port=port,
            group=next((mark.name for mark in item.iter_markers() if mark.name in GROUPS), SITE_GROUP),
            check=getattr(item, "originalname", item.name),
            variant="-".join(map(str, parameters.values())),
            cards=cards,
            site=not item.nodeid.startswith(_SHIPPED_PREFIX),
        )


def _load_of(case: Case) -> tuple[str, ...]:
    """Cases that share a load run next to each other, so that all are judged as soon as it ends."""
    return case.id.partition("[")[0], case.variant


def _natural(nodeid: str) -> tuple[int, str]:
    return len(nodeid), nodeid

"""A check that loads all the cards together is selected on all of them, or on none."""

from collections.abc import Iterator

import pytest

from pytest_gpuaccept.plugin.collection import Collection


class AllCards:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._marked: dict[tuple[str, ...], list[pytest.Item]] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if item.get_closest_marker("all_cards") and self._collection.has_its_cards(item):
            self._marked.setdefault(self._collection.load_of(item), []).append(item)

    # Not in pytest_collection_modifyitems, where --lf has the last word.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Iterator[None]:
        together = (self._marked.get(self._collection.load_of(item), [item]) for item in session.items)
        selected = dict.fromkeys(item for items in together for item in items)
        session.items[:] = selected
        terminal = session.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and (deselected := terminal.stats.get("deselected")):
            deselected[:] = [item for item in deselected if item not in selected]
        yield

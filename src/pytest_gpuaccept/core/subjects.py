"""The part that a measurement or a finding is about."""

import re
from collections.abc import Mapping

_CARD = re.compile(r"[gc]pu\d+")


class Subject(str):
    """A card (gpu3), an ordered pair (gpu0>gpu3), all cards, the host, or a part of it (numa1, mlx5_0:1).

    It prints and compares as its name in the record. Only this class knows how names are built.
    """

    __slots__ = ()

    @classmethod
    def of_pair(cls, source: object, target: object) -> "Subject":
        return cls(f"{source}>{target}")

    @property
    def cards(self) -> tuple["Subject", ...]:
        """The card itself, or a pair's source and target; otherwise empty."""
        names = self.split(">")
        return tuple(map(Subject, names)) if len(names) <= 2 and all(map(_CARD.fullmatch, names)) else ()

    @property
    def is_card(self) -> bool:
        return len(self.cards) == 1

    @property
    def pair(self) -> tuple["Subject", "Subject"] | None:
        return (cards[0], cards[1]) if len(cards := self.cards) == 2 else None

    def reversed(self) -> "Subject":
        """A pair in the other direction; any other subject unchanged."""
        return self.of_pair(*pair[::-1]) if (pair := self.pair) else self

    def renamed(self, names: Mapping[str, str]) -> "Subject":
        return Subject(">".join(names.get(card, card) for card in cards)) if (cards := self.cards) else self


HOST = Subject("host")
ALL_GPUS = Subject("gpus")

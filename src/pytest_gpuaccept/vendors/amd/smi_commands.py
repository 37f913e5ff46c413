"""Where rocm-smi and amd-smi are installed, and what each is asked. Every flag here only reads."""

from typing import NamedTuple


class Query(NamedTuple):
    """Flags differ by version, and one that is unknown spoils the whole command, so each can be left out."""

    flags: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        return [*self.before, *(word for flag in self.flags for word in flag.split()), *self.after]


class SmiTool(NamedTuple):
    name: str
    folders: tuple[str, ...]
    # Lists the cards, whatever the version.
    listing: Query
    identity: tuple[Query, ...]
    sensors: Query
    counters: Query
    # Asked for with every reading, so that a card which drops out cannot shift the others' numbers.
    address: str = ""
    # The state of each xGMI link.
    links: Query | None = None


def _flags(text: str, before: str = "", after: str = "") -> Query:
    return Query(tuple(flag.strip() for flag in text.split(",") if flag), tuple(before.split()), tuple(after.split()))


def like_rocm_smi(name: str, folders: tuple[str, ...], errors: str) -> SmiTool:
    identity = (
        "--showbus, --showid, --showproductname, --showuniqueid, --showserial, --showvbios, --showdriverversion, "
        "--showmeminfo vram, --showmaxpower, --showperflevel, --showcomputepartition"
    )
    sensors = _flags("--showpower, --showtemp, --showuse, --showmemuse, --showclocks")
    counters = _flags(f"--showreplaycount, {errors}")
    return SmiTool(name, folders, Query(), (_flags(identity), _flags("--showtopo")), sensors, counters, "--showbus")


ROCM_SMI = like_rocm_smi("rocm-smi", ("/opt/dtk/bin", "/opt/rocm/bin"), "--showrasinfo")
AMD_SMI = SmiTool(
    "amd-smi",
    ("/opt/rocm/bin",),
    listing=_flags("", "list", "--json"),
    identity=(_flags("", "static", "--json"), _flags("--mem-usage", "metric", "--json")),
    sensors=_flags("--usage, --power, --clock, --temperature", "metric", "--json"),
    # Newer versions call --throttle --violation.
    counters=_flags("--ecc, --ecc-blocks, --pcie, --throttle, --violation", "metric", "--json"),
    links=_flags("", "xgmi"),
)

"""Whatever a profile holds, it loads or is refused by name; and what loads survives being printed."""

from datetime import date

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as some

from fuzzing import damaged, no_hang, seeded, stretched, tokens
from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.profile import Expect, Limit, Site, Workload, complete
from pytest_gpuaccept.profiles.files import shipped_names
from pytest_gpuaccept.profiles.loading import as_toml, load_profile

WORDS = ["70%", "600 TFLOPS", "1e400", "5 GB/s", "3 min", "warn", "quick", "bf16", ">=5", "nvlink", "", "cpu", "2 GiB"]
KEYS = [*Limit.model_fields, "quick", "burn-in", "method", "gpus", "m", "unit", "gpu0", "check", "reason", "expires"]
scalars = some.one_of(
    some.sampled_from(WORDS),
    some.integers(-2, 5000),
    some.booleans(),
    some.floats(),
    some.text(max_size=4),
    some.just(date(2030, 1, 1)),
)
values = some.recursive(
    scalars,
    lambda inner: some.lists(inner, max_size=2) | some.dictionaries(some.sampled_from(KEYS), inner, max_size=3),
    max_leaves=4,
)


def below(table, above):
    for key, value in table.items():
        yield (*above, key)
        yield from below(value, (*above, key)) if isinstance(value, dict) else ()


metrics = some.sampled_from(["gemm.bf16", "gemm.int8", "load.power_mean", "gemm_wrong.fp32", "custom.x", "gemm"])
paths = some.one_of(
    some.sampled_from(
        [(key,) for key in ("format", "level", "require", "device", "notes", "match", "waivers", "extends")]
    ),
    some.sampled_from([(key,) for key in ("limits", "peak", "metrics", "expect", "site", "workload")]),
    some.tuples(some.just("expect"), some.sampled_from(list(complete(Expect).model_fields))),
    some.tuples(some.just("site"), some.sampled_from(list(complete(Site).model_fields))),
    some.sampled_from(list(below(complete(Workload)().model_dump(by_alias=True), ("workload",)))),
    some.tuples(some.sampled_from(["limits", "peak", "metrics"]), metrics),
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("profiles") / "ours.toml"


def loaded(file, text, *overrides):
    file.write_text(text, encoding="utf-8")
    return load_profile(str(file), overrides)


@seeded(300, 3000)
@given(some.sampled_from(["cpu", "h100-sxm", "z100"]), paths, values, some.booleans())
def test_any_key_and_value_loads_or_is_refused_by_name_and_then_prints_as_it_is(file, parent, path, value, by_option):
    table = value
    for key in reversed(path):
        table = {key: table}
    typed = tomli_w.dumps({"x": [[value]]}, indent=0).partition("=")[2].replace("\n", "")[3:-4]
    try:
        if by_option:
            profile = loaded(file, f'extends = "{parent}"', f"{'.'.join(path)}={typed}")
        else:
            profile = loaded(file, tomli_w.dumps({"extends": parent} | table))
    except BadInput as refusal:
        named = str(refusal)
        assert "--hw-set" in named or ".toml" in named
        return
    assert loaded(file, as_toml(profile)).model_dump() == profile.model_dump()
    assert all(
        limit.max == 0
        for name, limits in profile.limits.items()
        if profile.catalogue[name].built_in == "always-zero"
        for limit in limits
    )


@seeded(60, 300)
@given(
    some.sampled_from(shipped_names()),
    some.floats(1, 50),
    some.sampled_from([("TFLOPS", 1), ("GFLOPS", 1e3), ("", 1)]),
    some.booleans(),
)
def test_a_limit_means_the_same_however_it_is_spelt_and_changes_no_other(file, parent, tflops, spelling, quoted):
    key = '"gemm_batched.fp32"' if quoted else "gemm_batched.fp32"
    profile = loaded(
        file, f'extends = "{parent}"\npeak.{key} = 100\nlimits.{key}.min = "{tflops * spelling[1]!r} {spelling[0]}"'
    )
    assert profile.limits.pop("gemm_batched.fp32")[0].min == pytest.approx(tflops)
    assert profile.limits == {
        name: limits for name, limits in load_profile(parent).limits.items() if name != "gemm_batched.fp32"
    }


EVERY_SECTION = """\
format = 1
extends = ["h100-sxm"]
level = "quick"
require = ["compute", "stress"]
notes = ["ours"]
match.model = "*H100*"
expect = { gpu_count = 8, driver = ">=535,<600", serial = { gpu0 = "1" }, memory = "80 GiB" }
site.env.NCCL_DEBUG = "WARN"
site.tools.perftest = { path = "/opt", args = ["-x"] }
workload.stress.duration = { quick = "30 s", burn-in = 3600 }
workload.nccl.sizes = ["1 MiB"]
peak."gemm.bf16" = "989 TFLOPS"
metrics."custom.disk" = { unit = "GB/s" }
[limits]
"gemm.bf16" = [{ min = "60%", when = { method = "torch" }, severity = "warn" }]
custom.disk.min = 2.5
"stress.droop" = false
[[waivers]]
metric = "gemm.bf16"
reason = "agreed"
expires = 2030-01-01
"""
OVERRIDES = ["limits.gemm.bf16.min=60%", 'expect.serial={gpu0 = "1"}', "workload.stress.duration.quick=2 min"]


def loads_or_is_refused_by_name(file, text, *overrides):
    with no_hang():
        try:
            profile = loaded(file, text, *overrides)
        except BadInput as refusal:
            return "--hw-set" in str(refusal) or ".toml" in str(refusal)
        return bool(as_toml(profile))


def test_the_profile_that_is_damaged_below_loads_as_it_stands(file):
    assert loaded(file, EVERY_SECTION, *OVERRIDES).waivers


@seeded(150, 3000)
@given(damaged(EVERY_SECTION))
def test_a_damaged_file_loads_or_is_refused_by_name(file, text):
    assert loads_or_is_refused_by_name(file, text)


@seeded(60, 1000)
@given(some.sampled_from(OVERRIDES).flatmap(damaged))
def test_a_damaged_override_loads_or_is_refused_by_name(file, override):
    assert loads_or_is_refused_by_name(file, 'extends = "h100-sxm"', override)


@seeded(6, 150)
@given(some.sampled_from(range(len(tokens(EVERY_SECTION)))), some.integers(0, 5))
def test_any_part_may_be_repeated_without_a_hang(file, first, more):
    spans = tokens(EVERY_SECTION)[first : first + more + 1]
    assert loads_or_is_refused_by_name(file, stretched(EVERY_SECTION, spans[0][0], spans[-1][1]))

"""Whatever a profile holds, it loads or is refused by name; and what loads survives being printed."""

from datetime import date

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as some

from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.core.profile import Expect, Limit, Site, Workload, complete
from pytest_gpuaccept.profiles.files import shipped_names
from pytest_gpuaccept.profiles.loading import as_toml, load_profile

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)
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


@seeded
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


@settings(seeded, max_examples=60)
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

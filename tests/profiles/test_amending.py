import pytest

from pytest_gpuaccept.core.errors import BadInput
from pytest_gpuaccept.profiles.loading import as_toml, load_profile

INT8 = 'limits."gemm.int8"'


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, parent="h100-sxm"):
        (tmp_path / "mine.toml").write_text(f'extends = "{parent}"\n{text}')
        return load_profile(str(tmp_path / "mine.toml"), overrides)

    return load


@pytest.mark.parametrize(
    ("text", "overrides", "parent"),
    [
        (f"{INT8} = 1000", [], "h100-sxm"),
        (f"{INT8} = {{ min = 1000, when.level = 'quick' }}", [], "h100-sxm"),
        ("", ["limits.gemm.int8=1000"], "h100-sxm"),
        ("", ["limits.gemm.int8.min=1000"], "h100-sxm"),
        ('limits."nccl.all_reduce.2GiB" = 400', [], "h100-sxm-x8"),
    ],
)
def test_an_override_that_drops_the_method_is_warned_of(text, overrides, parent, load):
    profile = load(text, *overrides, parent=parent)
    (warning,) = profile.warnings
    assert "one figure against every method" in warning
    assert "amend = true" in warning


@pytest.mark.parametrize(
    "limit", ["false", "{ min = 1000, when = {} }", "{ min = 1000, when.method = 'cublaslt' }"], ids=str
)
def test_an_override_that_says_what_it_means_is_not(limit, load):
    assert load(f'{INT8} = {limit}\nlimits."gemm.bf16" = 1').warnings == []


def test_amending_changes_only_the_figure_of_the_entry_that_it_picks(load):
    first, *others = load_profile("h100-sxm").limits["gemm.int8"]
    profile = load(f'{INT8} = {{ min = 1234, amend = true, when.method = "{first.when.method}" }}')
    assert profile.limits["gemm.int8"] == [first.model_copy(update={"min": 1234, "source": "mine.toml"}), *others]
    assert (profile.warnings, profile.binding) == ([], ["gemm.int8"])


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ('limits."nccl.all_reduce.2GiB" = { min = 400, amend = true }', []),
        ("", ["limits.nccl.all_reduce.2GiB.min=400"]),
    ],
)
def test_a_limit_of_one_entry_needs_no_picking(text, overrides, load):
    (before,) = load_profile("h100-sxm-x8").limits["nccl.all_reduce.2GiB"]
    profile = load(text, *overrides, parent="h100-sxm-x8")
    (after,) = profile.limits["nccl.all_reduce.2GiB"]
    assert (after.min, after.when, after.when.method, profile.warnings) == (400, before.when, "nccl-tests", [])


def test_an_amended_figure_binds_where_the_shipped_one_was_optional(load):
    assert load_profile("h100-sxm").limits["scaling.gain"][0].optional
    assert not load('limits."scaling.gain" = { min = 3, amend = true }').limits["scaling.gain"][0].optional


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"{INT8} = {{ min = 1, amend = true }}", 'say which inherited entry to amend: when = { method = "'),
        (f"{INT8} = {{ min = 1, amend = true, when.method = 'x' }}", "say which inherited entry"),
        (
            f"{INT8} = [{{ min = 1, amend = true, when.method = 'cublaslt' }}, {{ min = 2 }}]",
            "in every entry, or in none",
        ),
        ('limits."launch.latency" = { max = 1, amend = true }', "no inherited limit to amend"),
        ('binding = ["gemm.bf61"]', "did you mean 'gemm.bf16'"),
    ],
)
def test_a_bad_amendment_is_refused(text, says, load):
    with pytest.raises(BadInput, match=says):
        load(text)


def test_an_unknown_key_with_a_bracket_is_named(load):
    with pytest.raises(BadInput, match=r"a\[: unknown key"):
        load('"a[" = 1')


def test_printing_keeps_what_binds_and_each_warning_once(load, tmp_path):
    profile = load(f'{INT8} = 1000\nexpect.ecc_mode = "enabled"', "limits.gemm.fp8.min=1")
    (tmp_path / "printed.toml").write_text(as_toml(profile))
    printed = load_profile(str(tmp_path / "printed.toml"))
    assert printed.binding == profile.binding == ["expect.ecc_mode", "gemm.fp8", "gemm.int8"]
    assert printed.warnings == profile.warnings

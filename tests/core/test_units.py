import pytest

from pytest_gpuaccept.core.units import format_quantity, format_span, parse_quantity


@pytest.mark.parametrize(
    ("typed", "unit", "value"),
    [
        (600, "TFLOPS", 600), ("600", "TFLOPS", 600), ("600 TFLOPS", "TFLOPS", 600), ("600tflops", "TFLOPS", 600),
        ("600000 GFLOPS", "TFLOPS", 600), ("0.6 PFLOP/s", "TFLOPS", 600), ("６００　TFLOPS", "TFLOPS", 600),
        ("1_979 TOPS", "TOPS", 1979), ("3.35 TB/s", "GB/s", 3350), ("38 GBps", "GB/s", 38), ("38000 MB/s", "GB/s", 38),
        ("1 GiB/s", "GB/s", 1.073741824), ("400 Gbps", "Gb/s", 400), ("400 gbit/s", "Gb/s", 400), ("2 min", "s", 120),
        ("10µs", "us", 10), ("85℃", "°C", 85), ("85 C", "°C", 85), ("0.7 kW", "W", 700), ("1.3GHz", "MHz", 1300),
        ("2048 MB", "MiB", 1953.125), ("2 GiB", "MiB", 2048), ("70 ％", "%", 70), ("5 Images/S", "images/s", 5),
    ],
)  # fmt: skip
def test_reads_what_people_type(typed, unit, value):
    assert parse_quantity(typed, unit) == pytest.approx(value)


@pytest.mark.parametrize(
    ("typed", "unit", "says"),
    [
        ("400 Gb/s", "GB/s", "bits per second"), ("50 GB/s", "Gb/s", "bytes per second"),
        ("38 gb/s", "GB/s", "bytes or bits"), ("38 gbps", "GB/s", "bytes or bits"), ("600 W", "TFLOPS", "power"),
        ("38 GB", "GB/s", "is bytes,"), ("nan", "W", "finite"), (float("inf"), "W", "finite"), ("1e999", "W", "finite"),
        (10**400, "W", "finite"), ("1,979 TOPS", "TOPS", "comma"), (True, "W", "not a number"), ("", "W", "finite"),
        ("3 W", "", "plain number"), ("1 2", "W", "finite"), ("640 Gb", "GiB", "bytes or bits"),
    ],
)  # fmt: skip
def test_refuses_the_rest(typed, unit, says):
    with pytest.raises(ValueError, match=says):
        parse_quantity(typed, unit)


def test_prints_four_digits_and_no_exponent_for_large_values():
    printed = [format_quantity(*q) for q in ((512.44, "TFLOPS"), (30248.4, ""), (8.0, "%"), (0.004231, "s"))]
    assert printed == ["512.4 TFLOPS", "30248", "8%", "0.004231 s"]


def test_prints_a_span_as_one_number_where_its_ends_read_the_same():
    assert [format_span([692, 684.2, 690], "W"), format_span([5.00001, 5.00002], "%")] == ["684.2 to 692 W", "5%"]

from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from widemargin.io.tables.cells import NEITHER, name_key, read_date, read_number

quick = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("12", 12, 12),
        (" +12 ", 12, 12),
        ("1.5", 1.5, None),
        ("1,5", None, 1.5),
        (".5", 0.5, None),
        ("1.234", 1.234, 1234),
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1234.567", 1234.567, None),
        ("1,234,567.5", 1234567.5, None),
        ("1.234.567", None, 1234567),
        ("12,34,567", 1234567, None),
        ("1\u202f234,5", None, 1234.5),
        ("1'234.5", 1234.5, None),
        ("1.234E+02", 123.4, None),
        ("\u22123", -3, -3),
        ("(3.5)", -3.5, None),
        ("3-", -3, -3),
        ("-$1,200.50", -1200.5, None),
        ("12,5 €", None, 12.5),
        ("7.3%", 0.073, None),
        ("\uff11\uff12", 12, 12),
    ],
)
def test_a_number_has_a_reading_for_each_decimal_mark(text, with_point, with_comma):
    assert read_number(text) == (with_point, with_comma)


@pytest.mark.parametrize(
    "text", ["", "abc", "1-2", "--1", "1.2.3", "31.01.2024", "1 2", "inf", "1e999", "1_000", "(1", "0x10", "10²", "½"]
)
def test_other_text_is_no_number(text):
    assert read_number(text) == NEITHER


@quick
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_python_s_own_spelling_is_read_exactly(value):
    assert read_number(repr(value))[0] == value
    assert read_number(repr(value).replace(".", ","))[1] == value


@quick
@given(
    st.dates(date(1970, 1, 1), date(2068, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d/%m/%Y", "%m/%d/%y"]),
)
def test_dates_are_read_in_the_usual_spellings(day, spelling):
    assert read_date(day.strftime(spelling))[spelling.startswith("%m")] == (day - date(1970, 1, 1)).days


@pytest.mark.parametrize("text", ["2024-01-31 18:00", "1/31/2024 6:00 PM", "2024-01-31T20:00:00+02:00"])
def test_times_are_fractions_of_a_day(text):
    assert read_date(text)[1] == (datetime(2024, 1, 31) - datetime(1970, 1, 1)).days + 0.75


def test_a_time_alone_is_a_fraction_of_the_first_day():
    assert read_date("6:00") == read_date("06:00:00 AM") == (0.25, 0.25)


@pytest.mark.parametrize("text", ["20240131", "31/31/2024", "1.2.3", "10 20 30", "2024-02-30"])
def test_other_text_is_no_date(text):
    assert read_date(text) == NEITHER


@quick
@given(st.text("0123456789 .,-+e()%$/:'ampjn٣", max_size=20))
def test_any_text_gives_readings(text):
    assert all(reading is None or abs(reading) < float("inf") for reading in read_number(text) + read_date(text))


def test_names_match_across_case_and_spacing():
    assert {name_key(name) for name in ["Median Income ", "median_income", "MEDIANINCOME"]} == {"medianincome"}
    assert name_key("a+b") != name_key("a-b")

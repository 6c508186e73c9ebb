from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitness.domain import ReadOptions
from fitness.errors import InputError
from fitness.files import Table, read_numbers, read_times
from fitness.files.table import text_column

quick = settings(derandomize=True, deadline=None, max_examples=60)


def table(cells, semicolons=False, **options):
    rows = np.arange(len(cells)) + 2
    return Table("f.csv", {"x": text_column(cells)}, rows, ReadOptions(**options), local_numbers=semicolons)


def numbers(*cells, **options):
    return [None if np.isnan(n) else n for n in read_numbers(table(cells, **options), ["x"])[0].tolist()]


def times(*cells, **options):
    return read_times(table(cells, **options), "x").tolist()


def test_spellings_of_numbers():
    assert numbers("1,234.5", "$7", "73.40K", "(2.5)", "1e3", "12 USD") == [1234.5, 7, 73400, -2.5, 1000, 12]
    assert numbers("1.234,5", "1\xa0234,5 €", "2,5M", "1.234") == [1234.5, 1234.5, 2.5e6, 1234]
    assert numbers("1", "", "n/a", "inf", "about 3", "1.2.3") == [1, None, None, None, None, None]
    assert numbers("1.234") == [1.234]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_three_digits_after_a_mark_need_the_option(cell, point, comma):
    with pytest.raises(InputError, match=r"f\.csv, row 3.*--decimal point or --decimal comma"):
        numbers("5", cell, semicolons=True)
    assert numbers(cell, semicolons=True, decimal="point") == [point]
    assert numbers(cell, semicolons=True, decimal="comma") == [comma]


def test_two_decimal_marks_in_one_file_are_refused():
    with pytest.raises(InputError, match=r"row 3: '2,5'.*'1\.5' in row 2"):
        numbers("1.5", "2,5")


@quick
@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_any_amount_in_any_locale(values, marks):
    cells = [f"{value:,f}".translate(str.maketrans(",.", marks)) for value in values]
    assert numbers(*cells, semicolons=True) == [float(value) for value in values]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:30:00Z",
        "2024-01-31 09:30:00-05:00",
        "2024-01-31 14:30 UTC",
        "2024.01.31 14:30",
        "31/01/2024 14:30",
        "1/31/24 2:30 PM",
        "31.01.2024 15:30:00.000 GMT+0100",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "January 31, 2024, 2:30 pm",
        "20240131 143000",
        "202401311430",
        "1706711400",
        "1706711400000",
        "1706711400000000",
        "1706711400000000000",
        "45322.6041666667",
    ],
)
def test_spellings_of_one_time(cell):
    assert times(cell) == [datetime(2024, 1, 31, 14, 30)]


def test_partial_and_impossible_times():
    cells = ("1997-08", "2024-02-30", "soon", "", "2024-01-01 25:00", "7")
    assert times(*cells) == [datetime(1997, 8, 1), None, None, None, None, None]


def test_milliseconds_reach_back_before_1970():
    days = [datetime(1969, 12, 1), datetime(1970, 1, 5), datetime(1972, 1, 1), datetime(1976, 1, 1)]
    assert times(*(str(day.astype(int)) for day in np.array(days, "datetime64[ms]"))) == days


def test_day_or_month_first_is_shown_by_the_file_or_named():
    assert times("01/02/2024", "13/02/2024")[0] == datetime(2024, 2, 1)
    assert times("01/02/2024", dates="month-first") == [datetime(2024, 1, 2)]
    with pytest.raises(InputError, match=r"f\.csv, row 3: '01/02/2024'.*--dates day-first"):
        times("01/01/2024", "01/02/2024")
    with pytest.raises(InputError, match=r"row 2.*day first, but row 3 has the month first"):
        times("13/01/2024", "01/13/2024")


def test_local_times_become_utc_across_the_end_of_summer_time():
    cells = [f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 3)]
    expected = [datetime(2024, 10, 26, 23), *(datetime(2024, 10, 27, hour) for hour in range(3))]
    assert times(*cells, timezone="Europe/Paris") == expected
    assert times(*cells[::-1], timezone="Europe/Paris") == expected[::-1]
    assert times("2024-01-01T05:00Z", timezone="Asia/Tokyo") == [datetime(2024, 1, 1, 5)]
    with pytest.raises(InputError, match="no time zone 'Paris'"):
        times(*cells, timezone="Paris")


def test_times_that_a_spreadsheet_rounded_are_refused():
    with pytest.raises(InputError, match="spreadsheet has rounded"):
        times("1.73301E+12", "1.73302E+12")


@quick
@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), min_size=1),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S", "%Y%m%d%H%M%S"]),
)
def test_any_time_in_any_layout(values, layout):
    cells = [value.strftime(layout) for value in values]
    assert times(*cells, dates="day-first") == [value.replace(microsecond=0) for value in values]

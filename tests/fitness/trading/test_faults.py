import numpy as np
import pandas as pd
import pytest

from fitness.domain import ReadOptions
from fitness.errors import InputError
from fitness.trading.bars import Bars
from fitness.trading.exports import read_bars
from tests.fitness.trading.markets import HOUR, wander
from tests.fitness.trading.test_exports import DATA, needs_data

PRICES = ["open", "high", "low", "close"]
GOOD = wander(60, HOUR)


def read(frame, **options):
    return read_bars(frame, ReadOptions(**options))


@pytest.mark.parametrize("row", [0, 30, 59])
@pytest.mark.parametrize(
    ("columns", "factor"),
    [
        (PRICES, 1e-3),
        (PRICES, 10),
        (["low"], 0.01),
        (["high"], 100),
        (["open"], 0.01),
        (["open"], 1.3),
        (["open", "low"], 0.01),
    ],
)
def test_a_stray_price_is_named_or_left_out(row, columns, factor):
    frame = GOOD.to_frame().assign(adj_close=GOOD.close if row == 30 else np.nan)
    frame.loc[frame.index[row], columns] *= factor
    with pytest.raises(InputError, match=f"row {row + 1}: "):
        read(frame)
    assert read(frame, drop_invalid=True)[0] == GOOD[np.arange(60) != row]


@pytest.mark.parametrize("ratio", [4, 20, 0.1])
def test_a_split_is_undone_by_the_adjusted_close_and_otherwise_reported(ratio):
    frame = GOOD.to_frame()
    frame.loc[frame.index[:40], PRICES] *= ratio
    frame.loc[frame.index[:40], "volume"] /= ratio
    assert "jumps between bars at row 41" in " ".join(read(frame)[1].lines)
    bars, summary = read(frame.assign(adj_close=GOOD.close * 0.97)[::-1])
    assert bars.to_frame().to_numpy() == pytest.approx(GOOD.to_frame().to_numpy())
    assert f"split at row 20 ({ratio} for 1)" in " ".join(summary.lines)


def test_a_bar_that_opens_in_the_future_is_refused_but_one_that_ends_there_is_not():
    frame = GOOD.to_frame().reset_index()
    frame.loc[59, "time"] += pd.DateOffset(years=150)
    with pytest.raises(InputError, match=r"row 60: '2170.* is in the future\. "):
        read(frame)
    assert read(frame, drop_invalid=True)[0] == GOOD[:59]
    frame["time"] = pd.date_range(end=pd.Timestamp.now("UTC").floor("min") + HOUR / 2, periods=60, freq="h")
    with pytest.raises(InputError, match=r"row 60: .*--timezone"):
        read(frame)
    assert len(read(frame.rename(columns={"time": "close_time"}))[0]) == 60


@pytest.mark.parametrize(
    ("name", "hours"), [("calendar_date", 0), ("disclosed date", 0), ("endTime", 1), ("CLOSETIME", 1)]
)
def test_only_a_whole_word_marks_a_time_as_the_bars_end(name, hours):
    assert read(GOOD.to_frame().rename_axis(name))[0].time[0] == GOOD.time[0] - np.timedelta64(hours, "h")


@pytest.mark.parametrize("zone", ["EST", "(ET)", "America/New_York"])
def test_a_named_zone_is_the_cause_and_the_option_settles_it(zone):
    frame = GOOD.to_frame()
    frame.index = frame.index.tz_convert("America/New_York").strftime(f"%Y-%m-%d %I:%M %p {zone}")
    with pytest.raises(InputError, match=f"row 1: .*time zone {zone.strip('()')} .*--timezone"):
        read(frame, drop_invalid=True)
    assert read(frame, timezone="America/New_York")[0] == Bars.from_frame(GOOD.to_frame())
    frame.index = pd.Index([*frame.index[:-1], "2020-01-03 03:00 PST"], name="time")
    with pytest.raises(InputError, match="several time zones"):
        read(frame, timezone="America/New_York")


@needs_data
def test_real_files_raise_no_flag_and_need_no_fitness(evolve):
    for path in DATA.glob("price*/*"):
        shown = evolve("data check", path)
        if "mangled" in path.name:
            assert (shown.status, "destroyed their decimals" in shown.err) == (2, True)
        else:
            assert "read as with --fitness trading" in shown.out, shown.err
            assert not any(flag in shown.out for flag in ("jumps", "split", "invalid")), shown.out


def test_bars_are_recognised_unless_the_file_or_the_user_speaks_of_labels(make_workspace, evolve):
    workspace, frame = make_workspace(), wander(200).to_frame()
    frame.to_csv("bars.csv")
    assert evolve("data check bars.csv --json").json["last_close"] == pytest.approx(frame.close.iloc[-1])
    assert evolve("add btc --data bars.csv --json").json["fitness"] == "trading"
    assert workspace.module("btc").settings.fitness == "trading"
    assert "--label" in evolve("data check bars.csv --fitness labels").err
    frame.assign(label="up").to_csv("labelled.csv")
    assert "--inputs" in evolve("data check labelled.csv").err
    frame[["close"]].assign(shop="a", item="b").to_csv("sales.csv")
    assert "--label" in evolve("data check sales.csv").err

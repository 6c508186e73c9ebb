import csv
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from fitness.answers import Reading
from fitness.errors import InputError
from fitness.parameters import Parameter
from fitness.trading.objectives import OBJECTIVES
from fitness.trading.windows import contiguous
from tests.fitness.trading.markets import DAY, HOUR, after_history, bars_of, market, voting, wander

UP_DOWN = [(100, 110, 100, 110), (110, 121, 110, 121), (121, 121, 60, 60.5), (60.5, 121, 60.5, 121)]


def test_hold_and_unreadable_votes_keep_the_position():
    dataset = after_history(UP_DOWN)
    for votes in "BHSH", "B?S?", "BBSS":
        assert dataset.fitness.returns(voting(dataset.cases, votes)) == pytest.approx([0.1, 0.1, 0, 0])
    assert dataset.fitness.returns(voting(dataset.cases, "HHHH")).tolist() == [0] * 4


def test_each_run_starts_flat_and_pays_to_close_in_any_order():
    dataset = after_history(UP_DOWN, fee=0.01, objective="return")
    records = voting(dataset.cases, "BHHH")
    subset = [records[3], records[0], records[1]]
    assert dataset.fitness.returns(subset) == pytest.approx([1.1 / 1.01 - 1, 1.1 * 0.99 - 1, 0])
    assert dataset.fitness.score(subset) == pytest.approx(1.21 * 0.99 / 1.01 - 1)
    assert dataset.fitness.score([]) == 0


def test_runs_within_a_day_compound_into_one_return():
    dataset = market(wander(800, HOUR)).dataset(HOUR)
    records = voting([dataset.cases[1], dataset.cases[5]], "BB")
    first, second = (dataset.fitness.grade(record.case, record.reading, {}).score for record in records)
    assert dataset.fitness.returns(records) == pytest.approx([(1 + first) * (1 + second) - 1])


@pytest.mark.parametrize(
    ("confidence", "params", "gain"),
    [
        (0.6, {"threshold": 0.6}, 0.21),
        (0.6, {"threshold": 0.7}, 0),
        (None, {"threshold": 0.7}, 0.21),
        (0.6, {"size": 0.5}, 0.105),
        (0.6, {"take_profit": 0.05, "stop_loss": "off"}, 0.05),
    ],
)
def test_free_parameters_rescore_the_same_votes(confidence, params, gain):
    dataset = after_history(UP_DOWN, objective="return")
    assert dataset.fitness.score(voting(dataset.cases, "BHSH", confidence, **params)) == pytest.approx(gain)


def test_votes_off_the_genomes_interval_are_not_followed():
    dataset = after_history(UP_DOWN)
    assert [dataset.fitness.asks(case, {"interval": "2d"}) for case in dataset.cases] == [False, True] * 2
    assert dataset.fitness.returns(voting(dataset.cases, "BBSS", interval="2d")) == pytest.approx(
        [0, 0.1, -0.5, 0]
    )


def test_a_parameter_in_percent_is_refused():
    dataset = after_history(UP_DOWN)
    with pytest.raises(InputError, match="stop_loss is 5"):
        dataset.fitness.score(voting(dataset.cases, "BBBB", stop_loss=5))


def test_grade_and_missed():
    dataset = after_history(UP_DOWN, direction="long-short")
    fitness, case = dataset.fitness, dataset.cases[0]
    moved = "The price then moved +10.0%, which favoured BUY."
    assert fitness.grade(case, Reading("SELL"), {}) == (
        pytest.approx(-0.1),
        f"The vote SELL returned -10.0% after costs. {moved}",
    )
    assert fitness.grade(case, None, {}) == (0, f"The reply had no readable vote. {moved}")
    assert "not confident enough" in fitness.grade(case, Reading("BUY", 0.4), {"threshold": 0.5}).feedback
    records = voting(dataset.cases, "BHS?")
    assert [fitness.missed(record) for record in records] == [False, True, False, True]
    assert not fitness.missed(replace(records[3], status="skipped"))


def test_a_violator_ranks_below_staying_flat_however_much_it_earns():
    dataset = after_history(UP_DOWN, objective="return", max_drawdown=0.3)
    fitness, bold, calm = dataset.fitness, voting(dataset.cases, "BBBB"), voting(dataset.cases, "BSSS")
    assert fitness.violation(bold) == "drawdown of 50.0% is above the limit of 30.0%"
    assert fitness.violation(calm) is None
    assert (fitness.score(bold), fitness.score(calm)) == (pytest.approx(-0.5), pytest.approx(0.1))


def test_ruin_is_always_a_violation():
    dataset = after_history([100, 250, 100], direction="long-short")
    records = voting(dataset.cases, "SHB")
    assert dataset.fitness.returns(records).tolist() == [0, -1, 0]
    assert dataset.fitness.violation(records) == "account was ruined"


def test_objectives_by_hand():
    returns = np.array([0.1, -0.1, 0.2, 0.0])
    values = {name: objective(returns, 8) for name, objective in OBJECTIVES.items()}
    assert values == pytest.approx(
        {
            "return": 0.188,
            "sharpe": 0.05 / math.sqrt(0.05 / 3) * math.sqrt(8),
            "sortino": 0.05 / math.sqrt(0.01 / 4) * math.sqrt(8),
            "calmar": (1.188**2 - 1) / 0.1,
        }
    )


@pytest.mark.parametrize("objective", OBJECTIVES.values())
def test_objectives_are_finite(objective):
    assert [objective(np.zeros(days), 365) for days in (0, 1, 9)] == [0, 0, 0]
    assert 0 < objective(np.full(3, 0.01), 365) < objective(np.full(3, 9.0), 365) + 1e-6 < math.inf
    assert -math.inf < objective(np.array([-1.0, 0, 0]), 365) < 0


def test_a_race_is_a_few_growing_windows_from_every_regime():
    dataset = market(wander(1500)).dataset(DAY)
    given = dataset.cases[:600] + dataset.cases[700:1200]
    for seed in range(5):
        drawn = dataset.fitness.order(given, 200, random.Random(seed))
        assert drawn == dataset.fitness.order(given[::-1], 200, random.Random(seed))
        assert len({case.id for case in drawn} & {case.id for case in given}) == len(drawn) == 200
        assert {case.stratum for case in drawn[:12]} == {"BULL", "BEAR", "RANGE"}
        assert all(len(contiguous(drawn[:count])) <= 7 for count in (12, 50, 200))
    for count in 0, 1, 5:
        assert len(dataset.fitness.order(given[:count], 200, random.Random(0))) == count


def test_review_shows_the_baselines_and_a_gain_that_is_only_fees():
    dataset = after_history([100, 100, 100, (100, 110, 100, 110)], fee=0.01, objective="return")
    records = {"champion": voting(dataset.cases, "BSBH"), "challenger": voting(dataset.cases, "HHHB")}
    review = dataset.fitness.review(records)
    assert list(review.figures) == ["champion", "challenger", "buy and hold", "staying flat"]
    held = {
        "return": 1.089 / 1.01 - 1,
        "drawdown": 1 - 1 / 1.01,
        "trades": 1,
        "exposure": 1,
        "fees": 0.021 / 1.01,
    }
    assert review.figures["buy and hold"] == pytest.approx(held)
    assert review.figures["staying flat"] == dict.fromkeys(held, 0)
    assert review.notes == [
        "The challenger wins only by trading less: without fees and slippage, its gain of +2.1 points "
        "becomes +0.0 points."
    ]
    assert review.files["trades.csv"].decode().splitlines()[3:] == [
        "challenger,long,2020-04-04T00:00:00Z,100,2020-04-04T00:00:00Z,110,end,0.07821782178,"
        "1,0.009900990099,0.02079207921,1.078217822"
    ]
    assert all(review.files[name].startswith(b"\x89PNG") for name in ("equity.png", "drawdown.png"))


def test_a_real_gain_gets_no_note_and_a_champion_can_be_reviewed_alone():
    dataset = after_history(UP_DOWN, fee=0.001, direction="long-short")
    champion, challenger = voting(dataset.cases, "SBBS"), voting(dataset.cases, "BHHH")
    assert not any(
        "trading less" in note
        for note in dataset.fitness.review({"champion": champion, "challenger": challenger}).notes
    )
    assert list(dataset.fitness.review({"champion": challenger}).figures["champion"])[:2] == [
        "return",
        "sharpe",
    ]


def test_each_listed_trade_can_be_worked_out_by_hand():
    dataset = market(wander(200), direction="long-short", objective="return").dataset(DAY)
    records = voting(dataset.cases[:6] + dataset.cases[20:26], "BHSHBH" * 2, size=0.4)
    listed = dataset.fitness.review({"champion": records}).files["trades.csv"].decode().splitlines()
    equity = 1.0
    for trade in csv.DictReader(listed):
        entry, exit, units, fees = (
            float(trade[key]) for key in ("entry_price", "exit_price", "units", "fees")
        )
        assert (units * entry * 1.001, trade["size"]) == (pytest.approx(0.4 * equity), "0.4")
        equity += (1 if trade["side"] == "long" else -1) * units * (exit - entry) - fees
        assert float(trade["equity_after"]) == pytest.approx(equity)
    assert (len(listed), equity - 1) == (7, pytest.approx(dataset.fitness.score(records)))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("stop_loss", {"low": 1, "high": 5}, "stop_loss is 5"),
        ("threshold", {"low": 50, "high": 90}, "threshold is 90"),
        ("size", {"low": 0.0, "high": 1.0}, "size is 0"),
        ("take_profit", {"choices": (0.1, "5%")}, "take_profit is '5%'"),
        ("take_profit", {"low": 1, "high": 5}, "whole numbers"),
        ("stoploss", {"choices": (0.1,)}, "Did you mean 'stop_loss'"),
        ("Position_Size", {"choices": (0.1,)}, "Did you mean 'size'"),
        ("fee", {"choices": (0.1,)}, "top of module.toml"),
    ],
)
def test_impossible_declared_parameters_are_refused(name, values, message):
    fitness = after_history(UP_DOWN).fitness
    fine = {"stop_loss": Parameter(choices=(0.01, "off")), "max_demos": Parameter(low=0, high=9)}
    fine |= {"temperature": Parameter(low=0, high=1), "interval": Parameter(choices=("1d",))}
    fitness.check_parameters(fine)
    with pytest.raises(InputError, match=message):
        fitness.check_parameters(fine | {name: Parameter(**values)})


def test_bars_of_one_price_are_decided_far_enough_apart_to_move():
    bars = bars_of([100 * 1.1**day for day in range(200)])
    timeline = market(bars)
    case = timeline.dataset(timeline.intervals()[0]).cases[0]
    assert (case.known_at - case.time, case.outcome) == (2 * DAY, "BUY")
    assert "moved +10.0%" in timeline.fitness.grade(case, None, {}).feedback
    assert timeline.settle(case.time, {}) == ("BUY", case.known_at)
    with pytest.raises(InputError, match="1d with one price"):
        timeline.dataset(DAY)
    weekdays = market(bars[np.is_busday(bars.time.astype("datetime64[D]"))])
    assert {case.outcome for case in weekdays.dataset(weekdays.intervals()[0]).cases} == {"BUY"}

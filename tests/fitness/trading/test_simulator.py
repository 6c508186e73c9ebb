import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitness.trading import kernel
from fitness.trading.simulator import Broker, day_ends, list_trades, simulate
from tests.fitness.trading.markets import HOUR, bars_of, wander

FREE, SHORTS = Broker(), Broker(shorts=True)


def test_a_vote_fills_at_the_next_open_and_pays_both_ways():
    bars = bars_of([90, (100, 112, 99, 110), (120, 130, 118, 125), 50])
    result = simulate(bars, [1, -1, 0, 1], Broker(fee=0.01, slippage=0.02))
    units = 1 / (102 * 1.01)
    assert result.equity[0] == pytest.approx([1, units * 110, units * 117.6 * 0.99, units * 117.6 * 0.99])
    assert result.fees[0] == pytest.approx(units * (1.02 + 1.176))
    assert (result.trades[0], result.exposure[0]) == (1, pytest.approx(1 / 3))


def test_a_short_reverses_and_the_last_close_ends_the_position():
    bars = bars_of([100, 100, 80, (80, 90, 80, 88)])
    assert simulate(bars, [-1, 1, 0, 0], SHORTS, size=0.5).equity[0] == pytest.approx([1, 1, 1.1, 1.1 * 1.05])
    assert list_trades(bars, [-1, 1, 0, 0], SHORTS, size=0.5) == [
        (-1, 1, 100, 2, 80, "vote", pytest.approx(0.1)),
        (1, 2, 80, 3, 88, "end", pytest.approx(0.05)),
    ]
    assert simulate(bars, [-1, 0, 0, 0], FREE).equity[0].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("vote", "bar", "price", "reason"),
    [
        (1, (100, 120, 90, 115), 95, "stop-loss"),
        (1, (100, 110.01, 96, 97), 110, "take-profit"),
        (1, (80, 120, 80, 115), 80, "stop-loss"),
        (1, (130, 130, 90, 90), 130, "take-profit"),
        (-1, (100, 120, 80, 85), 105, "stop-loss"),
        (-1, (100, 104, 89, 103), 90, "take-profit"),
        (-1, (120, 120, 80, 85), 120, "stop-loss"),
        (-1, (70, 120, 70, 120), 70, "take-profit"),
    ],
)
def test_the_stop_comes_first_and_a_gap_fills_at_the_open(vote, bar, price, reason):
    bars = bars_of([100, 100, bar, 100])
    (trade,) = list_trades(bars, [vote, 0, 0, 0], SHORTS, stop_loss=0.05, take_profit=0.1)
    assert (trade.exit_bar, trade.exit_price, trade.reason) == (2, pytest.approx(price), reason)


def test_a_repeated_vote_moves_no_stop_and_only_a_new_vote_reenters():
    bars = bars_of([100, 100, 120, (110, 110, 89, 100), 100, (100, 100, 80, 100)])
    trades = list_trades(bars, [1, 1, 1, 0, 1, 0], FREE, stop_loss=0.1)
    assert [(t.entry_bar, t.exit_bar, t.exit_price) for t in trades] == [(1, 3, 90), (5, 5, 90)]


def test_a_stop_inside_the_slippage_fills_at_no_better_than_the_market():
    (trade,) = list_trades(bars_of([100, 100]), [1, 0], Broker(slippage=0.02), stop_loss=0.01)
    assert trade.exit_price == pytest.approx(98)


@pytest.mark.parametrize("squeeze", [(100, 201, 100, 100), 300])
def test_ruin_is_final_even_if_the_price_comes_back(squeeze):
    bars = bars_of([100, 100, squeeze, 50, 100])
    result = simulate(bars, [-1, 0, 1, 1, 0], SHORTS)
    assert result.equity[0].tolist() == [1, 1, 0, 0, 0]
    assert (result.drawdown[0], result.trades[0]) == (1, 1)
    assert list_trades(bars, [-1, 0, 1, 1, 0], SHORTS)[0][-2:] == ("ruin", -1)


def test_many_sets_equal_single_runs_and_daily_equity_is_a_sample_of_them():
    bars, rng = wander(100, HOUR), np.random.default_rng(0)
    signals, sizes = rng.integers(-1, 2, (3, 100)), [0.2, 0.5, 1]
    assert day_ends(bars).tolist() == [23, 47, 71, 95, 99]
    for given_signals in signals, signals[:1]:
        many = simulate(bars, given_signals, SHORTS, size=sizes, stop_loss=0.01, marks=day_ends(bars))
        for row, size in enumerate(sizes):
            one = simulate(bars, given_signals[row % len(given_signals)], SHORTS, size=size, stop_loss=0.01)
            assert many.equity[row].tolist() == one.equity[0, day_ends(bars)].tolist()
            assert many.drawdown[row] == one.drawdown[0]


@pytest.mark.parametrize(
    "wrong",
    [
        {"signals": [1, 0]},
        {"signals": [2, 0, 0]},
        {"signals": [0.5, 0, 0]},
        {"size": 0},
        {"size": 2},
        {"stop_loss": np.nan},
        {"marks": [3]},
        {"marks": [1, 1]},
    ],
)
def test_wrong_arguments_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        simulate(bars_of([1, 2, 3]), broker=FREE, **{"signals": [0, 0, 0]} | wrong)


def test_it_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    def double(value):
        return 2 * value

    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(double)
    assert kernel.compiled(double)(2) == 4


def reference(bars, signals, broker, size, stop_loss, take_profit):
    """The documented rules, a trade at a time, in returns rather than cash and units."""
    fee, slip, last = broker.fee, broker.slippage, len(bars) - 1
    equity, capital, bar, trades = np.ones(len(bars)), 1.0, 1, 0
    while bar <= last:
        side = signals[bar - 1]
        if not capital or side == 0 or (side < 0 and not broker.shorts):
            bar += 1
            continue
        entry, stake = bars.open[bar] * (1 + side * slip), size / (1 + fee)
        stop = entry * (1 - side * stop_loss) if stop_loss else -side * np.inf
        target = entry * (1 + side * take_profit) if take_profit else side * np.inf
        if side < 0:
            stop = min(stop, entry * (1 / stake + 1 - fee) / (1 + fee) / (1 + slip))
        lower, upper = sorted((stop, target))
        for at in range(bar, last + 1):
            gapped = not lower < bars.open[at] < upper
            if at > bar and (gapped or signals[at - 1] == -side):
                price, bar = bars.open[at], at
                break
            touched = [level for level in (stop, target) if bars.low[at] <= level <= bars.high[at]]
            if gapped or touched or at == last:
                price, bar = bars.open[at] if gapped else [*touched, bars.close[at]][0], at + 1
                break
            equity[at] = capital * (1 + stake * (side * (bars.close[at] / entry - 1) - fee))
        ratio = price * (1 - side * slip) / entry
        capital *= 1 + stake * (side * (ratio - 1) - fee * (1 + ratio))
        capital = capital if capital > 1e-12 else 0.0
        equity[at:], trades = capital, trades + 1
    return equity, trades


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 25),
    wildness=st.sampled_from([0.01, 0.05, 0.4]),
    broker=st.builds(Broker, fee=st.floats(0, 0.02), slippage=st.floats(0, 0.02), shorts=st.booleans()),
    size=st.floats(0.05, 1),
    stop_loss=st.just(0.0) | st.floats(0.001, 0.3),
    take_profit=st.just(0.0) | st.floats(0.001, 0.3),
)
def test_it_agrees_with_a_slow_reference(seed, count, wildness, broker, size, stop_loss, take_profit):
    rng = np.random.default_rng(seed)
    ticks = np.exp(rng.normal(0, wildness, 4 * count).cumsum()).reshape(-1, 4)
    bars = bars_of([(row[0], row.max(), row.min(), row[-1]) for row in ticks])
    signals = rng.choice([-1, 0, 0, 1], count)
    equity, trades = reference(bars, signals, broker, size, stop_loss, take_profit)
    result = simulate(bars, signals, broker, size=size, stop_loss=stop_loss, take_profit=take_profit)
    assert result.equity[0] == pytest.approx(equity, rel=1e-9, abs=1e-12)
    assert result.trades[0] == trades
    assert result.drawdown[0] == pytest.approx((1 - equity / np.maximum.accumulate(equity)).max(), abs=1e-9)

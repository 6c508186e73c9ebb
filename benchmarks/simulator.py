"""Checks the simulator against vectorbt, and times it. Needs the `bench` extra.

python benchmarks/simulator.py BARS.csv
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fitness.trading.bars import Bars
from fitness.trading.simulator import BUY, SELL, Broker, day_ends, simulate

FEE, SLIPPAGE, TOLERANCE = 0.001, 0.0005, 1e-9
SERIES, EXPERIMENTS, CHUNK = 100, 4000, 10


def random_signals(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Each series votes on between 0.5% and 3% of the bars."""
    signals = np.zeros((count, length), np.int8)
    for row in signals:
        votes = int(length * rng.uniform(0.005, 0.03))
        row[rng.integers(0, length, votes)] = rng.choice([BUY, SELL], votes)
    return signals


def delayed(signals: np.ndarray) -> np.ndarray:
    """vectorbt fills on the signal's own row, and has a column for each series."""
    return np.pad(signals[:, :-1], ((0, 0), (1, 0))).T


def plain_portfolio(bars: Bars, buys: np.ndarray, sells: np.ndarray, direction: str):
    """vectorbt as people call it: a row for each bar, all in, no stops."""
    import vectorbt as vbt

    return vbt.Portfolio.from_signals(
        bars.close[:, None],
        buys,
        sells,
        price=bars.open[:, None],
        direction=direction,
        fees=FEE,
        slippage=SLIPPAGE,
        init_cash=1e12,  # Its rounding and its smallest order are absolute.
    )


def staged_equity(bars: Bars, signals: np.ndarray, shorts: bool, rules: dict[str, np.ndarray]) -> np.ndarray:
    """vectorbt makes one order a row, so each bar becomes four rows: gap, exit, entry, and the rest of it.

    A last row closes the position.
    """
    import vectorbt as vbt

    def rows(rest: np.ndarray) -> np.ndarray:
        return np.append(np.column_stack([bars.open] * 3 + [rest]), bars.close[-1])[:, None]

    votes = delayed(signals)
    exits, entries = np.zeros((2, 4 * len(bars) + 1, len(signals)), np.int8)
    exits[1::4], entries[2::4] = votes, votes
    long_exits, short_exits = exits == SELL, exits == BUY
    long_exits[-1] = short_exits[-1] = True
    portfolio = vbt.Portfolio.from_signals(
        rows(bars.close),
        entries=entries == BUY,
        exits=long_exits,
        short_entries=(entries == SELL) & shorts,
        short_exits=short_exits,
        open=rows(bars.open),
        high=rows(bars.high),
        low=rows(bars.low),
        size=rules["size"][None],
        size_type="percent",
        sl_stop=rules["stop_loss"][None],
        tp_stop=rules["take_profit"][None],
        stop_entry_price="fillprice",
        stop_exit_price="stopmarket",
        fees=FEE,
        slippage=SLIPPAGE,
        init_cash=1e12,
    )
    value = portfolio.value().to_numpy() / 1e12
    return np.vstack([value[3:-2:4], value[-1:]]).T


def random_rules(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    ranges = {"size": (0.1, 1), "stop_loss": (0.005, 0.1), "take_profit": (0.005, 0.2)}
    return {name: rng.uniform(*ends, count) for name, ends in ranges.items()}


def fastest(work: Callable[[], object]) -> float:
    work()
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bars", type=Path, help="a CSV with time, open, high, low and close")
    bars = Bars.from_frame(pd.read_csv(parser.parse_args().bars))
    rng = np.random.default_rng(0)
    brokers = {shorts: Broker(fee=FEE, slippage=SLIPPAGE, shorts=shorts) for shorts in (False, True)}

    # First, while the peak of memory is still ours alone.
    many, rules = random_signals(EXPERIMENTS, len(bars), rng), random_rules(EXPERIMENTS, rng)
    start = time.perf_counter()
    simulate(bars, many, brokers[True], marks=day_ends(bars), **rules)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{EXPERIMENTS:,} experiments on {len(bars):,} bars, daily equity: {seconds:.1f} s, {peak:.0f} MB")
    del many

    signals, rules, errors = random_signals(SERIES, len(bars), rng), random_rules(SERIES, rng), []
    buys, sells = delayed(signals) == BUY, delayed(signals) == SELL
    for shorts, broker in brokers.items():
        name = "long-short" if shorts else "long-only"
        ours = simulate(bars, signals, broker)
        theirs = plain_portfolio(bars, buys, sells, "both" if shorts else "longonly").value().to_numpy().T
        # vectorbt leaves the last position open, and lets a ruined account run into debt.
        solvent = ours.equity[:, :-1] > 0
        errors.append(np.abs(theirs[:, :-1][solvent] / 1e12 / ours.equity[:, :-1][solvent] - 1).max())
        print(
            f"{name}, all in: {ours.trades.sum():,} trades, largest relative error {errors[-1]:.1e}; "
            f"{np.count_nonzero(~solvent[:, -1])} ruined, and compared until then"
        )

        ours = simulate(bars, signals, broker, **rules)
        parts = [slice(first, first + CHUNK) for first in range(0, SERIES, CHUNK)]
        theirs = np.vstack(
            [staged_equity(bars, signals[p], shorts, {k: v[p] for k, v in rules.items()}) for p in parts]
        )
        errors.append(np.abs(theirs / ours.equity - 1).max())
        print(
            f"{name}, sizes and stops: {ours.trades.sum():,} trades, largest relative error {errors[-1]:.1e}"
        )

    our_time = fastest(lambda: simulate(bars, signals, brokers[False]))
    orders_time = fastest(lambda: plain_portfolio(bars, buys, sells, "longonly"))
    their_time = fastest(lambda: plain_portfolio(bars, buys, sells, "longonly").value())
    print(
        f"{SERIES} series, equity at every bar: ours {our_time:.3f} s, vectorbt {their_time:.3f} s "
        f"({orders_time:.3f} s for its orders alone)"
    )
    return 0 if np.max(errors) <= TOLERANCE and our_time <= their_time else 1


if __name__ == "__main__":
    sys.exit(main())

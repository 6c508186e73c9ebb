"""Seeded bars with an effect planted for each engine, and bars with none.

Each effect survives the default costs, suits long-only trading, and is largely missed by its engine's seed.
"""

from collections.abc import Callable
from datetime import timedelta

import numpy as np

from fitness.trading.bars import Bars
from tests.fitness.trading.markets import DAY, times

DAYS = 3000
NOISE = 0.01


def from_returns(returns, volume, rng, step=DAY):
    close = 100 * np.cumprod(1 + returns)
    open_ = np.append(100, close[:-1])
    high = np.maximum(open_, close) * rng.uniform(1, 1.004, len(close))
    low = np.minimum(open_, close) * rng.uniform(0.996, 1, len(close))
    return Bars(times(len(close), step), open_, high, low, close, volume, step)


def shuffled(bars: Bars, seed: int) -> Bars:
    """The same bars in another order, and a fair game: neither gaps nor bars have a mean return."""
    order = np.random.default_rng(seed).permutation(np.arange(1, len(bars)))
    gap, move = bars.open[order] / bars.close[order - 1], bars.close[order] / bars.open[order]
    gap, move = gap / gap.mean(), move / move.mean()
    close = bars.close[0] * np.cumprod(gap * move)
    open_ = close / move
    high = np.maximum(open_, close) * (bars.high / np.maximum(bars.open, bars.close))[order]
    low = np.minimum(open_, close) * (bars.low / np.minimum(bars.open, bars.close))[order]
    return Bars(bars.time[1:], open_, high, low, close, bars.volume[order], bars.step)


def fair(seed: int, count: int = DAYS, step: timedelta = DAY) -> Bars:
    """Heavy tails and a coin's volatility, and nothing to find."""
    rng = np.random.default_rng(seed)
    returns = (rng.standard_t(4, count) * 0.025 * (step / DAY) ** 0.5).clip(-0.4, 0.4)
    return from_returns(returns, rng.lognormal(3, 0.5, count), rng, step)


def cycle(seed: int, count: int = DAYS) -> Bars:
    """Prices swing every 20 days, so a strategy's window decides whether it is in step or out of it."""
    rng = np.random.default_rng(seed)
    returns = 0.008 * np.sin(np.arange(count) * 2 * np.pi / 20) + rng.normal(0, NOISE, count)
    return from_returns(returns, rng.lognormal(3, 0.3, count), rng)


def seasons(seed: int, count: int = DAYS) -> Bars:
    """Swings are quick for 20 weeks and then slow for 20, so the seed picks last season's winners."""
    rng = np.random.default_rng(seed)
    phase = np.cumsum(2 * np.pi / np.where(np.arange(count) // 140 % 2, 7, 24))
    returns = 0.02 * np.sin(phase) + rng.normal(0, NOISE, count)
    return from_returns(returns, rng.lognormal(3, 0.3, count), rng)


def informed_volume(seed: int, count: int = DAYS) -> Bars:
    """Prices follow the direction of the last heavy volume, which one family in fifteen can see."""
    rng = np.random.default_rng(seed)
    returns, volume = rng.normal(0, NOISE, count), rng.lognormal(3, 0.2, count)
    side = 0
    for day in range(count):
        if day % 8:
            returns[day] += 0.007 * side
        else:
            side = np.sign(returns[day])
            returns[day], volume[day] = 0.002 * side, volume[day] * 100
    return from_returns(returns, volume, rng)


def bull_traps(seed: int, count: int = DAYS) -> Bars:
    """About monthly, a jump on heavy volume ends in a crash: too seldom for the seed's rules."""
    rng = np.random.default_rng(seed)
    returns, volume = rng.normal(0.004, NOISE / 2, count), rng.lognormal(3, 0.1, count)
    traps = np.cumsum(rng.integers(24, 36, count))
    traps = traps[traps < count - 1]
    returns[traps], returns[traps + 1], volume[traps] = 0.04, -0.12, volume[traps] * 6
    return from_returns(returns, volume, rng)


def climaxes(seed: int, count: int = 2 * DAYS) -> Bars:
    """Only the heaviest volume foretells a rise. At the seed's thresholds, the merely heavy drowns it."""
    rng = np.random.default_rng(seed)
    returns, volume = rng.normal(0, NOISE, count), rng.lognormal(3, 0.05, count)
    for day in np.flatnonzero(rng.random(count) < 0.08):
        extreme = rng.random() < 0.3
        volume[day] *= 9 if extreme else 5
        returns[day + 1 : day + 3] += 0.025 if extreme else -0.011
    return from_returns(returns, volume, rng)


def crossed_signs(seed: int, count: int = DAYS) -> Bars:
    """A day's move goes on after heavy volume and reverses after light: an interaction that lasts one day."""
    rng = np.random.default_rng(seed)
    returns, volume = rng.normal(0, NOISE, count), rng.lognormal(3, 0.5, count)
    for day in range(2, count):
        heavy = volume[day - 2 : day].mean() > 22
        returns[day] += np.sign(returns[day - 1]) * (0.005 if heavy else -0.009)
    return from_returns(returns, volume, rng)


PLANTED: dict[str, Callable[[int], Bars]] = {
    "darwin": cycle,
    "nutrition": seasons,
    "leviathan": informed_volume,
    "portfolio": informed_volume,
    "invictus": bull_traps,
    "chimera": climaxes,
    "hydra": crossed_signs,
}

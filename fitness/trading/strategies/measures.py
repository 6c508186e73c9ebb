"""Rolling measures of prices. Each value depends on its own bar and earlier ones, and is NaN until they suffice."""

import numpy as np
import talib

from fitness.trading.bars import Bars
from fitness.trading.kernel import Floats


def ago(values: Floats, bars: int = 1) -> Floats:
    shifted = np.full(len(values), np.nan)
    shifted[bars:] = values[: max(len(values) - bars, 0)]
    return shifted


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by, as in a still market."""
    result = np.full(len(above), np.nan)
    np.divide(above, below, out=result, where=below > 0)
    return result


def mean(values: Floats, window: int) -> Floats:
    return talib.SMA(values, window)


def steps(bars: Bars) -> Floats:
    """Each close's change from the one before."""
    return np.append(0.0, bars.close[1:] / bars.close[:-1] - 1)


def volatility(bars: Bars, window: int) -> Floats:
    return np.sqrt(np.maximum(mean(steps(bars) ** 2, window), 0))


def change(bars: Bars, window: int) -> Floats:
    return bars.close / ago(bars.close, window) - 1


def move(bars: Bars, window: int, usual: int) -> Floats:
    """The change over `window` bars, in deviations of a random walk as lively as the last `usual` bars."""
    return ratio(change(bars, window), volatility(bars, usual) * np.sqrt(window))


def stretch(bars: Bars, window: int) -> Floats:
    """The close's distance from its mean, in deviations: 2 is the usual upper Bollinger band."""
    return ratio(bars.close - mean(bars.close, window), talib.STDDEV(bars.close, window))


def place(bars: Bars, window: int) -> Floats:
    """Where the close lies in the window's range, from -1 to 1."""
    low, high = talib.MIN(bars.low, window), talib.MAX(bars.high, window)
    return ratio(2 * bars.close - low - high, high - low)


def strength(bars: Bars, window: int) -> Floats:
    """RSI, from -1 to 1."""
    rsi = talib.RSI(bars.close, window)
    return np.where(rsi > 0, rsi / 50 - 1, np.nan)  # TA-Lib gives a still market 0.


def straightness(bars: Bars, window: int) -> Floats:
    """The net change as a share of the distance travelled, from -1 to 1."""
    own = steps(bars)
    return ratio(mean(own, window), mean(np.abs(own), window))


def volume(bars: Bars) -> Floats:
    return np.nan_to_num(bars.volume)


def flow(bars: Bars, window: int) -> Floats:
    """The volume of rising bars less that of falling ones, as a share of all. Without volumes, bars count alike."""
    weight = np.where(np.isnan(bars.volume), 1.0, bars.volume)
    return ratio(mean(np.sign(steps(bars)) * weight, window), mean(weight, window))

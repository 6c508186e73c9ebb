"""The built-in families. Each gives the position wanted at every close: 1, 0, -1, or NaN for no change."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import talib

from fitness.parameters import Parameter
from fitness.trading.bars import Bars
from fitness.trading.kernel import Floats
from fitness.trading.strategies import measures
from fitness.trading.strategies.measures import ago, mean, ratio


class Family(NamedTuple):
    function: Callable[..., Floats]
    parameters: Mapping[str, Parameter]


def _follow(value: Floats, level: float) -> Floats:
    """Take the side on which `value` last passed `level`."""
    return np.where(np.abs(value) > level, np.sign(value), np.nan)


def _burst(value: Floats, level: float) -> Floats:
    """Take the side on which `value` passes `level`, until it crosses zero."""
    wanted = _follow(value, level)
    crossed = np.append(False, (value[1:] > 0) != (value[:-1] > 0))
    wanted[crossed & np.isnan(wanted)] = 0
    return wanted


def trend(bars: Bars, window: int, fast: float) -> Floats:
    return np.sign(talib.EMA(bars.close, max(round(window * fast), 2)) - talib.EMA(bars.close, window + 1))


def momentum(bars: Bars, window: int, level: float) -> Floats:
    return _follow(measures.move(bars, window, max(window, 20)), level)


def macd(bars: Bars, window: int, signal: float) -> Floats:
    spans = max(window // 2, 2), window + 1, max(round(window * signal), 2)
    return np.sign(talib.MACD(bars.close, *spans)[2])


def breakout(bars: Bars, window: int, margin: float) -> Floats:
    low, high = ago(talib.MIN(bars.close, window)), ago(talib.MAX(bars.close, window))
    return _follow(ratio(2 * bars.close - low - high, high - low), 1 + margin)


def keltner(bars: Bars, window: int, level: float) -> Floats:
    width = talib.ATR(bars.high, bars.low, bars.close, window) * np.sqrt(window)
    return _burst(ratio(bars.close - talib.EMA(bars.close, window), width), level)


def directional(bars: Bars, window: int, level: float) -> Floats:
    up, down = (line(bars.high, bars.low, bars.close, window) for line in (talib.PLUS_DI, talib.MINUS_DI))
    return _burst(ratio(up - down, up + down) * np.sqrt(window), level)


def aroon(bars: Bars, window: int, level: float) -> Floats:
    return _follow(talib.AROONOSC(bars.high, bars.low, window) / 100, level)


def efficiency(bars: Bars, window: int, level: float) -> Floats:
    return _burst(measures.straightness(bars, window) * np.sqrt(window), level)


def flow(bars: Bars, window: int, level: float) -> Floats:
    return _follow(measures.flow(bars, window) * np.sqrt(window), level)


def squeeze(bars: Bars, window: int, calm: float) -> Floats:
    """Leave the bands after a spell of low volatility."""
    wanted = _burst(measures.stretch(bars, window), 1.0)
    squares = measures.steps(bars) ** 2
    quiet = ago(mean(squares, window) - calm**2 * mean(squares, 4 * window)) < 0
    return np.where(quiet | (wanted == 0), wanted, np.nan)


def bollinger(bars: Bars, window: int, level: float) -> Floats:
    return -_burst(measures.stretch(bars, window), level)


def rsi(bars: Bars, window: int, level: float) -> Floats:
    return -_burst(measures.strength(bars, window) * np.sqrt(window), level)


def stochastic(bars: Bars, window: int, level: float) -> Floats:
    return -_burst(measures.place(bars, window), level)


def reversal(bars: Bars, window: int, level: float) -> Floats:
    return -_burst(measures.move(bars, window, max(4 * window, 20)), level)


def pullback(bars: Bars, window: int, level: float) -> Floats:
    """Fade a short move that runs against the longer trend."""
    wanted = -_burst(measures.stretch(bars, window), level)
    against = wanted * np.sign(measures.change(bars, 4 * window)) < 0
    return np.where(against, 0.0, wanted)


def _family(function: Callable[..., Floats], name: str, low: float, default: float, high: float) -> Family:
    return Family(function, {name: Parameter(low=low, high=high, default=default)})


FAMILIES = {
    family.function.__name__: family
    for family in (
        _family(trend, "fast", 0.05, 0.25, 0.8),
        _family(momentum, "level", 0.0, 0.5, 2.0),
        _family(macd, "signal", 0.1, 0.35, 1.5),
        _family(breakout, "margin", 0.0, 0.0, 0.5),
        _family(keltner, "level", 0.1, 0.5, 1.5),
        _family(directional, "level", 0.2, 1.0, 3.0),
        _family(aroon, "level", 0.1, 0.7, 0.95),
        _family(efficiency, "level", 0.3, 1.5, 3.5),
        _family(flow, "level", 0.0, 1.0, 3.0),
        _family(squeeze, "calm", 0.4, 0.8, 1.2),
        _family(bollinger, "level", 0.5, 2.0, 3.5),
        _family(rsi, "level", 0.3, 1.5, 3.0),
        _family(stochastic, "level", 0.3, 0.8, 0.99),
        _family(reversal, "level", 0.3, 1.5, 3.5),
        _family(pullback, "level", 0.3, 1.0, 3.0),
    )
}
"""Each also takes a `window`, whose range the roster sets."""

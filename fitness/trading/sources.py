"""Trading's own context sources. They read recorded votes, or the last `bars_needed` closed bars."""

from collections import Counter

from fitness.base import Case, History, Source
from fitness.trading.bars import Bars
from fitness.trading.view import REGIMES, bars_needed, regimes

_LAST = ("vote", "two votes", "three votes")
_RECENT_VOTES = 100
"""A population with no vote among so many has left the consensus."""


def regime(case: Case, history: History, /) -> str | None:
    bars = _recent(history)
    return None if bars is None else f"Regime {REGIMES[regimes(bars)[-1]]}."


def indicators(case: Case, history: History, /) -> str | None:
    import talib

    bars = _recent(history)
    if bars is None or bars.close.min() == bars.close.max():  # TA-Lib would call a still market oversold.
        return None
    rsi = talib.RSI(bars.close, 14)[-1]
    adx = talib.ADX(bars.high, bars.low, bars.close, 14)[-1]
    macd = "above" if talib.MACD(bars.close, 12, 26, 9)[2][-1] > 0 else "below"
    upper, _, lower = (band[-1] for band in talib.BBANDS(bars.close, 20, 2, 2))
    bands = "Above" if bars.close[-1] > upper else "Below" if bars.close[-1] < lower else "Inside"
    return f"RSI {rsi:.0f}. ADX {adx:.0f}. MACD {macd} its signal. {bands} the Bollinger bands."


def last_votes(case: Case, history: History, /) -> str | None:
    votes = [_vote(history, past.answer) or "none" for past in history.decisions(len(_LAST))]
    return f"Your last {_LAST[len(votes) - 1]}: {', '.join(votes)}." if votes else None


def consensus(case: Case, history: History, /) -> str | None:
    """The commonest of the other populations' last votes."""
    last = {past.population: past.answer for past in history.decisions(_RECENT_VOTES, others=True)}
    ranked = Counter(filter(None, (_vote(history, answer) for answer in last.values()))).most_common(2)
    if not ranked:
        return None
    return f"The consensus was {'split' if ranked[1:] and ranked[0][1] == ranked[1][1] else ranked[0][0]}."


def _vote(history: History, answer: object) -> str | None:
    return str(answer) if answer in history.answer.choices else None


def _recent(history: History) -> Bars | None:
    """A fixed window, since smoothed indicators depend on where their series starts."""
    bars: Bars = history.facts
    needed = bars_needed(bars.step)
    return bars[-needed:] if len(bars) >= needed else None


SOURCES: dict[str, Source] = {
    "regime": regime,
    "indicators": indicators,
    "last_votes": last_votes,
    "consensus": consensus,
}

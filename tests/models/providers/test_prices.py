from datetime import UTC, datetime

import genai_prices
import pytest

from evolve.models.catalog import open_model
from evolve.models.protocol import Usage
from evolve.models.providers import prices
from evolve.models.spec import ModelSpec, Price
from tests.models.providers.helpers import ask


def opened(name: str, **fields):
    return open_model(ModelSpec(model=name, **fields), {})


def at(monkeypatch, hour: int) -> datetime:
    moment = datetime(2026, 12, 22, hour, tzinfo=UTC)
    monkeypatch.setattr(prices, "_now", lambda: int(moment.timestamp()))
    return moment


@pytest.mark.parametrize(
    "name",
    [
        "anthropic:claude-sonnet-5-5",
        "anthropic:claude-haiku-5-5",
        "openai:gpt-6.1-terra",
        "openai:gpt-4.1",
        "google:gemini-3.8-flash",
        "google:gemini-3.1-pro-preview",
        "xai:grok-4.3",
        "deepseek:deepseek-flash",
        "perplexity:perplexity/sonar",
        "perplexity:sonar-pro",
    ],
)
@pytest.mark.parametrize("hour", [2, 20])
def test_cost_is_the_price_tables_own_figure_in_every_tier(name, hour, monkeypatch):
    moment, model = at(monkeypatch, hour), opened(name)
    for prompt in (1000, 100_000, 100_001, 199_999, 200_000, 200_001, 272_001):
        usage = genai_prices.Usage(
            input_tokens=prompt, cache_read_tokens=300, cache_write_tokens=200, output_tokens=70
        )
        table = genai_prices.calc_price(
            usage, model.spec.id, provider_id=model.price_list, genai_request_timestamp=moment
        )
        assert model.cost(Usage(prompt - 500, 70, 300, 200)) == pytest.approx(float(table.total_price))


def test_a_reservation_made_off_peak_covers_the_peak(monkeypatch):
    model, request = opened("deepseek:deepseek-flash"), ask("?")
    at(monkeypatch, 0)
    held = model.worst_cost(request)
    most = Usage(model.most_input(request), 20)
    assert model.cost(most) == pytest.approx(held / 2)
    at(monkeypatch, 2)
    assert model.cost(most) == pytest.approx(held)


def test_a_stated_price_wins_and_fills_in_the_cache():
    model = opened("anthropic:claude-sonnet-5-5", price=Price(input=4, output=20), reasoning_tokens=80)
    assert model.cost(Usage(10**6, 10**6, 10**6, 10**6)) == pytest.approx(4 + 20 + 0.4 + 5)
    assert model.worst_cost(ask("é")) == pytest.approx(((64 + 2 * 12 + 5 + 2) * 5 + 100 * 20) / 1e6)


@pytest.mark.parametrize("name", ["anthropic:unheard-of-9", "perplexity:sonar-deep-research"])
def test_a_price_that_cannot_be_counted_is_unknown(name):
    model = opened(name)
    assert (model.priced, model.cost(Usage(5, 5)), model.worst_cost(ask("?"))) == (False, 0, 0)


def test_only_the_context_bounds_groks_reasoning():
    assert opened("xai:grok-4.7").worst_cost(ask("?")) == pytest.approx(500_000 * 6 / 1e6, rel=0.01)
    assert opened("xai:grok-4.7", reasoning_tokens=8000).worst_cost(ask("?")) < 0.06
    assert opened("xai:grok-4.3").worst_cost(ask("?")) < 0.01

"""The keys of module.toml that belong to trading."""

from datetime import timedelta
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, ValidationError, field_validator

from fitness.domain import Settings
from fitness.errors import InputError
from fitness.trading.clock import parse_span, show_span
from fitness.trading.view import horizons


class EngineSettings(BaseModel):
    """An engine's budgets, in place of its usual ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    experiments: int | None = Field(default=None, ge=1, le=10_000_000)
    refit_experiments: int | None = Field(default=None, ge=1, le=10_000_000)


class TradingSettings(BaseModel):
    """Each description finishes the sentence "It must be ..."."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    objective: Literal["return", "sharpe", "sortino", "calmar"] = Field(
        default="sharpe", description='"return", "sharpe", "sortino" or "calmar"'
    )
    max_drawdown: float = Field(
        default=1.0, gt=0, le=1, description="a fraction above 0 and at most 1, such as 0.25 for 25%"
    )
    fee: float = Field(
        default=0.001, ge=0, le=0.05, description="a fraction from 0 to 0.05, such as 0.001 for 0.1%"
    )
    slippage: float = Field(
        default=0.0005, ge=0, le=0.05, description="a fraction from 0 to 0.05, such as 0.0005 for 0.05%"
    )
    direction: Literal["long-only", "long-short"] = Field(
        default="long-only", description='"long-only" or "long-short"'
    )
    embargo: str | None = Field(default=None, description='a span of time, such as "12h" or "7d"')
    reveal: bool = Field(default=False, description="true or false")
    exchange: str | None = Field(default=None, description='an exchange\'s name in ccxt, such as "binance"')
    symbol: str | None = Field(default=None, description='a market\'s name in ccxt, such as "BTC/USDT"')
    exchange_url: HttpUrl | None = Field(
        default=None, description="an address that starts with http or https"
    )
    families: dict[str, dict[str, Any]] | None = Field(
        default=None, description="a table for each family of strategies, such as [families.mine]"
    )
    engines: dict[str, EngineSettings] | None = Field(
        default=None,
        description="a table such as [engines.darwin], with experiments or refit_experiments from 1 to 10000000",
    )

    @field_validator("objective", "direction", "exchange", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value

    @field_validator("embargo")
    @classmethod
    def _span(cls, value: str) -> str:
        parse_span(value)
        return value

    def embargo_for(self, step: timedelta) -> str:
        """By default the view's second horizon: a day for hourly bars, a week for daily ones."""
        return self.embargo or show_span(horizons(step)[:2][-1])

    @classmethod
    def read(cls, settings: Settings) -> Self:
        try:
            return cls.model_validate({key: value for key, value in settings.items() if value is not None})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
        if key in cls.model_fields:
            must = cls.model_fields[key].description
            raise InputError(f"module.toml has {key} = {settings[key]!r}. It must be {must}.")
        near = get_close_matches(key.lower(), cls.model_fields, 1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Trading's keys are {', '.join(cls.model_fields)}."
        raise InputError(f"module.toml has the unknown key {key!r}. {hint}")

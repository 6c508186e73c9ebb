"""From a population's `provider:id` to a model."""

from collections.abc import Mapping
from importlib import import_module

from evolve.errors import InputError
from evolve.models.protocol import Model
from evolve.models.providers import access
from evolve.models.spec import ModelSpec

_HOSTED = {
    "anthropic": ("anthropic", "Claude"),
    "openai": ("openai", "GPT"),
    "google": ("google", "Gemini"),
    "xai": ("xai", "Grok"),
    "deepseek": ("deepseek", "DeepSeek"),
    "perplexity": ("perplexity", "Perplexity"),
    "openai-compatible": ("compatible", "Compatible"),
}


def open_model(spec: ModelSpec, env: Mapping[str, str]) -> Model:
    """The model that `spec` names. Its key comes from `env` and from nowhere else."""
    _check_name(spec)
    if spec.provider == "local":
        from evolve.models.local import LocalModel

        return LocalModel(spec)
    module, name = _HOSTED[spec.provider]
    model: Model = getattr(import_module(f"evolve.models.providers.{module}"), name)(spec, env)
    return model


def key_variables(spec: ModelSpec) -> tuple[str, ...]:
    """The variables that may hold the model's key, the preferred one first. Empty where none is needed."""
    _check_name(spec)
    return () if spec.provider == "local" else access.key_variables(spec)


def _check_name(spec: ModelSpec) -> None:
    if spec.provider not in (*_HOSTED, "local") or not spec.id.strip():
        raise InputError(
            f"model = {spec.model!r} does not name a provider and a model. Write it as provider:id, "
            f"where the provider is one of {', '.join(_HOSTED)} or local."
        )

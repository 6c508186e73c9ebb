"""Parameters as users declare them, and fitting a version's values to those."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from fitness.parameters import Parameter, Params, Value

EXAMPLE = "threshold = { low = 0.0, high = 1.0, default = 0.5 }"


def _declared(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    flat: dict[str, Any] = {}
    for name, declaration in _named(given):
        if name in flat:
            raise ValueError(f"`{name}` is declared twice")
        flat[name] = _plain(declaration)
    return flat


def _named(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """To TOML, `tree.depth = {...}` is a table inside a table."""
    for name, value in table.items():
        if isinstance(value, Mapping) and value and all(isinstance(one, Mapping) for one in value.values()):
            yield from ((f"{name}.{inner}", declaration) for inner, declaration in _named(value))
        else:
            yield name, value


def _plain(value: Any) -> Any:
    """Pydantic would take NumPy's ints and booleans for floats."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


Declared = Annotated[dict[str, Parameter], BeforeValidator(_declared)]


def fitted(parameters: Mapping[str, Parameter], values: Params | None = None) -> dict[str, Value]:
    """Each parameter's value in its declared type, or its default where it has none that is allowed."""
    given = values or {}
    return {
        name: _typed(spec, given[name] if name in given and spec.allows(given[name]) else spec.start)
        for name, spec in parameters.items()
    }


def _typed(spec: Parameter, value: Value) -> Value:
    if not spec.choices:
        return int(value) if spec.kind == "int" else float(value)
    # To Python, 1, 1.0 and True are equal.
    equal = [choice for choice in spec.choices if choice == value]
    return next((choice for choice in equal if type(choice) is type(value)), equal[0])

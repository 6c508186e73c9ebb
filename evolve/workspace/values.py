"""Fitting a version's values to the parameters that are declared today."""

from collections.abc import Mapping

from fitness.parameters import Parameter, Params, Value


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

"""The ways in which a caller says "no value"."""


def missing(value: object) -> bool:
    """None, or a DataFrame's NaN, NaT or NA, told without importing pandas."""
    if isinstance(value, str):
        return False
    if value is None or type(value).__name__ == "NAType":
        return True
    # An array compares cell by cell.
    return not hasattr(value, "__len__") and bool(value != value)

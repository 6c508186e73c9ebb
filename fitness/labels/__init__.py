"""Labelled cases: classes, open answers and JSON fields."""

from fitness.labels.domain import Labels

DOMAIN = Labels()

__all__ = ["DOMAIN", "Labels"]

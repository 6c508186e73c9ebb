"""Tables, numbers and times, as people really save them. Every domain reads its files through these."""

from fitness.files.formats import read_table
from fitness.files.numbers import read_numbers
from fitness.files.table import Table, column_key, count
from fitness.files.times import iso, read_times
from fitness.files.writing import read_saved, replacing, save_csv

__all__ = [
    "Table",
    "column_key",
    "count",
    "iso",
    "read_numbers",
    "read_saved",
    "read_table",
    "read_times",
    "replacing",
    "save_csv",
]

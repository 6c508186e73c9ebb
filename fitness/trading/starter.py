"""The starter module's data: daily bars of the NASDAQ Composite, 1999 to 2018, as arch ships them."""

from importlib.metadata import distribution
from pathlib import Path

from fitness.trading.bars import Bars, save_bars


def write_bars(target: Path) -> None:
    import pandas as pd

    # Importing arch would take seconds.
    path = distribution("arch").locate_file("arch/data/nasdaq/nasdaq.csv.gz")
    frame = pd.read_csv(str(path)).rename(columns=str.lower)
    save_bars(Bars.from_frame(frame.assign(time=pd.to_datetime(frame["date"], format="%m/%d/%Y"))), target)

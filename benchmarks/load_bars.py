"""Time and peak memory of reading bars from CSV, each in a fresh process.

    python benchmarks/load_bars.py

The bars are a seeded random walk, one a minute. Target: a million in under 5 s and 1 GB, and ten times
fewer in about a tenth of the time. Exits with 1 where a plain file misses the first.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAYOUTS = ("plain", "exchange", "spreadsheet")


def write(path: Path, layout: str, bars: int) -> float:
    """Write the file, and return its last close."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    prices = (30_000 * np.exp(np.cumsum(rng.normal(0, 5e-4, bars + 1)))).round(2)
    times = np.datetime64("2015-01-01T00:00:00") + np.arange(bars) * np.timedelta64(60, "s")
    first, close = prices[:-1], prices[1:]
    frame = pd.DataFrame(
        {
            "time": np.datetime_as_string(times, timezone="UTC"),
            "open": first,
            "high": (np.maximum(first, close) + 5).round(2),
            "low": (np.minimum(first, close) - 5).round(2),
            "close": close,
            "volume": rng.exponential(40, bars).round(6),
        }
    )
    if layout == "plain":
        frame.to_csv(path, index=False)
    elif layout == "exchange":
        # No header, milliseconds, and twelve columns.
        frame["time"] = times.astype(np.int64) * 1000
        frame = frame.assign(**{f"more{i}": (frame.volume * close / i).round(6) for i in range(1, 7)})
        frame.to_csv(path, index=False, header=False)
    else:
        # Semicolons, decimal commas, the day first and the newest first.
        frame["time"] = [f"{t[8:10]}.{t[5:7]}.{t[:4]} {t[11:16]}" for t in frame.time]
        frame[::-1].to_csv(path, index=False, sep=";", decimal=",")
    return float(close[-1])


def measure(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    import pandas  # noqa: F401  Arrow imports it on first use, which would count as reading.

    from fitness.domain import ReadOptions
    from fitness.trading.exports import read_bars

    imported = time.perf_counter()
    bars, _ = read_bars(path, ReadOptions())
    seconds = time.perf_counter() - imported
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "imports": imported - start,
        "seconds": seconds,
        "peak": peak,
        "bars": len(bars),
        "last_close": float(bars.close[-1]),
    }


def apart(*arguments: object) -> str:
    """Run a step in its own process, since a child inherits its parent's peak memory."""
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bars", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write or args.measure:
        print(
            json.dumps(
                write(args.write, args.layouts[0], args.bars[0]) if args.write else measure(args.measure)
            )
        )
        return 0

    missed = False
    print("| Layout | Bars | File | Reading | Imports | Peak memory |\n|---|---|---|---|---|---|")
    for layout in args.layouts:
        for bars in args.bars:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "bars.csv"
                last_close = json.loads(apart("--write", path, "--layouts", layout, "--bars", bars))
                runs = [json.loads(apart("--measure", path)) for _ in range(args.repeats)]
                size = path.stat().st_size
            run = sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]
            if (run["bars"], run["last_close"]) != (bars, last_close):
                raise SystemExit(f"{layout}: read {run}, but wrote {bars} bars that end at {last_close}")
            print(
                f"| {layout} | {bars:,} | {size / 1e6:.0f} MB | {run['seconds']:.2f} s "
                f"| {run['imports']:.2f} s | {run['peak'] / 1e6:.0f} MB |",
                flush=True,
            )
            if layout == "plain" and bars <= 1_000_000:
                missed |= run["seconds"] + run["imports"] >= 5 or run["peak"] >= 1e9
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

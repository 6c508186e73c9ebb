"""Times whole nights without prompts, and shows what they decide.

python -m benchmarks.night BARS.csv

It runs the `evolve night` command in a new workspace with no population, at the default budgets. The first night
makes every refit, and a second would reuse them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.night.support import TINY, market


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bars", type=Path)
    parser.add_argument("--nights", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, help="a new folder for the workspace, to read its page afterwards"
    )
    parser.add_argument("--tiny", action="store_true", help="the tests' budgets, to try the script")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = market(options.keep or Path(folder), options.bars, budgets=TINY if options.tiny else {})
        for number in range(1, options.nights + 1):
            start = time.perf_counter()
            command = [sys.executable, "-m", "evolve", "night", "--json", *flags]
            done = subprocess.run(command, cwd=workspace.root, stdout=subprocess.PIPE, text=True, check=False)
            seconds, steps = time.perf_counter() - start, list(map(json.loads, done.stdout.splitlines()))
            print(
                "| Engine | Status | Experiments | Seconds | Refits | Their seconds | Verdict |\n"
                + "|---" * 7
                + "|"
            )
            for step in steps:
                own = step["seconds"] - step["refit_seconds"]
                print(
                    f"| {step['engine']} | {step['status']} | {step['experiments']:,} | {own:.0f} | "
                    f"{step['refits']} | {step['refit_seconds']:.0f} | {step['reason']} |"
                )
            refits = sum(step["refit_seconds"] for step in steps)
            print(f"\nNight {number}: {seconds - refits:.0f} s, and {refits:.0f} s of refits.\n")
            if done.returncode:
                sys.exit(done.returncode)


if __name__ == "__main__":
    main()

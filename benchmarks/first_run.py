"""The time and memory of what `make run` does once installed, in a new workspace.

python -m benchmarks.first_run
"""

import resource
import subprocess
import sys
import tempfile
import time


def main():
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        for words in ("init", "run --population local --module sky"):
            subprocess.run([sys.executable, "-m", "evolve", *words.split()], cwd=folder, check=True)
        seconds = time.monotonic() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{seconds:.0f} s, {peak / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()

"""Resident memory over a run. Arguments are keys of the train command.

python -m benchmarks.memory max_seconds=1200
"""

from __future__ import annotations

import contextlib
import sys
import time

import psutil

from benchmarks.common import TRAIN, print_table

SPAN = 120  # seconds


def main() -> None:
    process, start = psutil.Popen(TRAIN + sys.argv[1:]), time.monotonic()
    peaks: dict[int, int] = {}
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            resident = sum(
                p.memory_info().rss for p in [process, *process.children(recursive=True)]
            )
            span = int(time.monotonic() - start) // SPAN
            peaks[span] = max(resident, peaks.get(span, 0))
        time.sleep(1)
    rows = [[f"{span * SPAN} s", f"{peak / 1e6:,.0f} MB"] for span, peak in peaks.items()]
    print_table(["From", "Peak of the run and its child processes"], rows)
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()

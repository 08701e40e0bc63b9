"""Time `SQLDatabase.from_files` on a million rows, written plainly and as a spreadsheet might.

    python benchmarks/spreadsheets.py [ROWS]

Each file is loaded in a process of its own, whose peak memory is reported. It needs a POSIX system.
"""

import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

from gofer import SQLDatabase

CITIES = ["北京", "上海", "广州", "深圳", "杭州", "成都"]
STYLES = {
    "plain UTF-8": ("utf-8", ",", "%Y-%m-%d", lambda cents: f"{cents / 100:.2f}"),
    "GBK, with ¥1,234.50 and 2024/01/31 09:30": (
        "gbk", ",", "%Y/%m/%d %H:%M", lambda cents: f'"￥{cents / 100:,.2f}"',
    ),
    "semicolons, with 1.234,50 and 31.01.2024": (
        "utf-8-sig", ";", "%d.%m.%Y",
        lambda cents: f"{cents / 100:,.2f}".translate(str.maketrans(",.", ".,")),
    ),
}  # fmt: skip


def write(path, rows, encoding, separator, day, money):
    """Give the sum of the amounts, in cents."""
    chance, total = random.Random(0), 0
    with path.open("w", encoding=encoding) as file:
        print("id", "day", "city", "customer", "quantity", "amount", sep=separator, file=file)
        for n in range(rows):
            when = datetime(2022, 1, 1) + timedelta(minutes=chance.randrange(1_500_000))
            total += (cents := chance.randrange(10**7))
            cells = [f"{n:08}", when.strftime(day), chance.choice(CITIES)]
            cells += [f"Customer {chance.randrange(50_000)}", str(n % 97), money(cents)]
            file.write(separator.join(cells) + "\n")
    return total


def load(path, rows, total):
    start = time.process_time()
    db = SQLDatabase.from_files(path)
    ready = time.process_time()
    found = db.run("SELECT count(*), sum(round(amount * 100)), min(day) < '2022-02' FROM sales")
    assert found.endswith(f"\n{rows} | {total} | 1"), found
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    summed = time.process_time() - ready
    return f"ready in {ready - start:.1f} s of CPU, summed in {summed:.2f} s, {peak:.0f} MB"


def main(rows=1_000_000):
    for name, style in STYLES.items():
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
            total = write(path := Path(folder, "sales.csv"), rows, *style)
            result = pool.submit(load, path, rows, total).result()
            print(f"{name} ({path.stat().st_size / 1e6:.0f} MB): {result}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

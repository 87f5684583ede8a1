import argparse
import importlib
import json
import os
import platform
import tempfile
from pathlib import Path

SUITES = ("log",)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure hive beside its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--json", action="store_true", help="print one JSON object a figure")
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure; default: this one")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    if not options.json:
        print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for suite in options.suites or SUITES:
        # Not the temporary folder by default: that is often in memory, where an fsync is free.
        with tempfile.TemporaryDirectory(dir=options.dir, prefix=".bench-") as scratch:
            for figure in importlib.import_module(f"bench.{suite}").run(Path(scratch).resolve()):
                verdict = f"{figure.target}: {'met' if figure.met else 'MISSED'}" if figure.target else ""
                line = f"{figure.name:<62} {figure.value:>12,.2f} {figure.unit:<9} {verdict}"
                print(json.dumps(figure._asdict()) if options.json else line.rstrip(), flush=True)


main()

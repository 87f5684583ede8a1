import argparse
import importlib
import json
import os
import platform
from pathlib import Path

from bench import chart
from bench.measure import Figure
from bench.scratch import scratch_folder
from tests.support.sandbox import sandbox

SUITES = (
    "team",
    "log",
    "sync",
    "mailbox",
    "gateway",
    "servers",
    "policy",
    "hook",
    "record",
    "asking",
    "scale",
    "audit",
    "runtime",
    "sessions",
    "todos",
    "runner",
    "swarm",
)
GUARANTEES = {
    "eventsourcing": "fsync, unsigned",
    "Hypercore": "no fsync, signed",
    "Autobase": "no fsync, signed",
    "Redis": "fsync, unsigned",
    "FastMCP": "no trust check or audit",
}


def line(figure: Figure) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    guarantees = GUARANTEES.get(figure.name.rpartition(": ")[2])
    name = f"{figure.name} ({guarantees})" if guarantees else figure.name
    if figure.value is None:
        return f"{name:<74} {'skipped':>9}"
    spread = "quartiles {} to {}".format(*map(number, figure.quartiles)) if figure.quartiles else ""
    return f"{name:<74} {number(figure.value):>9} {figure.unit:<11} {spread}{figure.verdict}".rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure hive beside its rivals.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="few rounds, and no long history or swarm")
    parser.add_argument("--json", action="store_true", help="print one JSON object a figure")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw each result against its target")
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure; default: this one")
    options, figures = parser.parse_args(), []
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    if not options.json:
        print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for suite in [importlib.import_module(f"bench.{name}") for name in options.suites or SUITES]:
        # Not the temporary folder by default: that is often in memory, where an fsync is free.
        with scratch_folder(options.dir) as scratch, sandbox(scratch):
            for figure in suite.run(scratch, options.quick):
                figures.append(figure)
                print(json.dumps(figure._asdict()) if options.json else line(figure), flush=True)
    if options.chart:
        options.chart.write_text(chart.draw(figures))


main()

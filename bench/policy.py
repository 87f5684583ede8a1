"""What a policy of 200 rules adds to a tool call and to a listing. Two daemons take turns, one of them without it."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench.gateway import ECHO, calling
from bench.measure import Figure, durations, interleaved, ratio, timed
from tests.support.mcp import Gateway
from tests.support.sandbox import own_team
from tests.support.team import BIN, until


def rules() -> str:
    """Each of the 20 conditions is about the tool that is called, and none holds, so all are evaluated."""
    plain = (f'server = "s{n % 20}"\ntool = ["tool_{n}", "drop_{n}_*"]\nlevel = "ask"' for n in range(180))
    conditions = (
        f"""when = 'has(args.text) && args.text.startsWith("secret {n}")'\nlevel = "deny\"""" for n in range(20)
    )
    return "".join(f"[[rules]]\n{rule}\n" for rule in (*plain, *conditions))


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with ExitStack() as stack:
        calls, listings = {}, {}
        for name in ("no policy", "200 rules"):
            (laptop,) = stack.enter_context(own_team(scratch / name.replace(" ", "-")))("laptop")
            for number in range(20):
                laptop.add_server(f"s{number}", {"command": [*ECHO, "100"]})
                laptop.enable(f"s{number}")
            if name != "no policy":
                laptop.apply(rules())
            call = stack.enter_context(
                calling([BIN / "hive", "mcp", "serve"], "s0__echo", cwd=laptop.checkout, env=laptop.env)
            )
            gateway = Gateway(laptop)
            until(lambda gateway=gateway: len(gateway.tools()) > 2000)
            calls[name], listings[name] = timed(call, 100), timed(gateway.tools, 5)
        for title, contenders, target in (("gateway call", calls, 1.2), ("listing 2,000 tools", listings, 1.5)):
            seconds = interleaved(contenders, 3 if quick else 40)
            yield from durations(title, seconds)
            yield ratio(
                f"{title}, 200 rules over no policy", seconds["200 rules"], seconds["no policy"], at_most=target
            )

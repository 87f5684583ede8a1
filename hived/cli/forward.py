"""`hive forward`."""

import click

from hived.api.command import Outcome
from hived.api.forwarding import AddedForward, AddForward, FlushForwards, ForwardReport, ListForwards, RemoveForward
from hived.cli.options import pairs, reporting, workspace
from hived.cli.output import note, say, table
from hived.cli.when import when


@click.group()
def forward() -> None:
    """Send the log from this device to a webhook or a collector."""


def _added(added: AddedForward) -> None:
    say(f"This device forwards to {added['forward']['to']}. `hive forward list` shows how far it is.", err=True)
    if added["signing_secret"]:
        say("Give the receiver this secret, to check signatures with. It is not shown again:", err=True)
        say(added["signing_secret"])


@forward.command()
@click.argument("name")
@click.option("--webhook", metavar="URL", help="Post each event as signed JSON.")
@click.option("--slack", is_flag=True, help="With --webhook: post a line of text that Slack takes.")
@click.option("--otlp", metavar="URL", help="Send logs and spans to this OTLP/HTTP endpoint.")
@click.option("--kind", "kinds", multiple=True, metavar="GLOB", help="Only these kinds, such as 'trust.*'.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="K=V",
    callback=pairs,
    help="Send a header. V may hold a secret as ${NAME}.",
)
@click.option("--since", metavar="WHEN", callback=when, help="Also send what happened since then.")
@click.option("--commands", is_flag=True, help="Send your agents' calls with their text, in place of the log.")
@reporting(_added)
def add(
    name: str,
    webhook: str | None,
    slack: bool,
    otlp: str | None,
    kinds: tuple[str, ...],
    headers: dict[str, str],
    since: int | None,
    commands: bool,
) -> AddedForward:
    """Send every event from now on, in order and at least once."""
    if bool(webhook) == bool(otlp) or (slack and otlp):
        raise click.UsageError("give either --webhook URL, perhaps with --slack, or --otlp URL")
    url = webhook or otlp or ""
    return workspace().do(
        AddForward(
            name=name,
            url=url,
            format="otlp" if otlp else "slack" if slack else "json",
            kinds=kinds,
            headers=headers,
            since_ms=since,
            commands=commands,
        )
    )


def _show(forwards: list[ForwardReport]) -> None:
    rows = (
        (
            f["name"],
            f["format"],
            f["to"],
            " ".join(f["kinds"]) or "all",
            f["lag"],
            f["rejected"],
            f["problem"] or f["rejection"],
        )
        for f in forwards
    )
    table(["name", "format", "to", "kinds", "lag", "rejected", ""], rows, "This device forwards nothing.")


@forward.command("list")
@reporting(_show)
def list_forwards() -> list[ForwardReport]:
    """List this device's forwards, and how far behind each is."""
    return workspace().do(ListForwards())


def _removed(outcome: Outcome) -> None:
    say("Removed.")
    note(outcome["notes"])


@forward.command()
@click.argument("name")
@reporting(_removed)
def remove(name: str) -> Outcome:
    """Stop a forward, and forget its place."""
    return workspace().do(RemoveForward(name=name))


@forward.command()
@click.option("--timeout", type=click.FloatRange(0, 86_400), default=30, show_default=True, metavar="S")
@reporting(_show)
def flush(timeout: float) -> list[ForwardReport]:
    """Wait until all that has happened so far is delivered."""
    return workspace().do(FlushForwards(timeout=timeout))

"""`hive forward`: this device's forwards, and their lag."""

import re
from urllib.parse import urlsplit

import trio

from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError, HiveWarning, nearest
from hived.api.forwarding import AddedForward, AddForward, FlushForwards, ForwardReport, ListForwards, RemoveForward
from hived.base.wording import counted
from hived.clients.manifests.references import REFERENCE
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.core.runtime.tasks import Service
from hived.team.forwarding.delivery import Forward, Forwarder, host_of, load_otlp
from hived.team.forwarding.sources import CallFile, LogSource, Source
from hived.team.forwarding.webhooks import new_signing_secret
from hived.team.history.stream import EventStream

FORWARDS = 16
_FLUSH_POLL_S = 0.02
_WARNED_MS = 7 * 86_400_000


class Forwards:
    def __init__(self, core: Core, stream: EventStream, record: Source) -> None:
        self._record = record
        self._core = core
        self._writer = core.writer
        self._tasks = core.tasks
        self._private = core.device.private
        self._stored = core.device.private.table("forwards", Forward)
        self._log, self._calls = LogSource(core, stream), CallFile(core)
        self._deliveries: dict[str, Forwarder] = {}

    @property
    def _source(self) -> Source:
        """Each CI job would otherwise send the team's whole log again."""
        return self._calls if self._writer.is_shared else self._log

    def _source_of(self, name: str) -> Source:
        return self._record if self._stored[name].has_commands else self._source

    async def run(self) -> None:
        for name in self._stored.keys() - self._deliveries.keys():
            self._start(name)
        with self._writer.unshared.listening(self._calls.append):
            await trio.sleep_forever()

    async def retry(self) -> None:
        for delivery in self._deliveries.values():
            delivery.retry()

    def _start(self, name: str) -> None:
        self._deliveries[name] = Forwarder(self._core, name, self._stored, self._source_of(name))
        self._tasks.start_service(Service(f"forward to {name}", self._deliveries[name].run))

    @AddForward.handler
    async def add(self, caller: Caller, request: AddForward) -> AddedForward:
        name, since_ms, url = request.name, request.since_ms, request.url.strip()
        _require_valid(url, request.headers)
        if request.format == "otlp":
            await trio.to_thread.run_sync(load_otlp)
        await self._writer.flush_activity()
        secret = new_signing_secret() if request.format == "json" else ""
        start = (now_ms(), self._source.end(), 0) if since_ms is None else (since_ms, "", since_ms)
        start = (now_ms(), "", now_ms() if since_ms is None else since_ms) if request.commands else start
        async with self._private.transaction():
            if name in self._stored:
                raise HiveError(f"there is a forward called {name}", f"first run `hive forward remove {name}`")
            if len(self._stored) >= FORWARDS:
                raise HiveError(f"a device has at most {FORWARDS} forwards", "remove one")
            await self._stored.put(
                {
                    name: Forward(
                        url,
                        request.format,
                        request.kinds,
                        request.headers,
                        secret,
                        *start,
                        has_commands=request.commands,
                    )
                }
            )
        self._start(name)
        return AddedForward(forward=self._describe(name), signing_secret=secret or None)

    @ListForwards.handler
    async def list_forwards(self, caller: Caller, request: ListForwards) -> list[ForwardReport]:
        return self.report()

    @RemoveForward.handler
    async def remove(self, caller: Caller, request: RemoveForward) -> Outcome:
        if (name := request.name) not in self._deliveries:
            raise HiveError(f"there is no forward {name}", nearest(name, self._stored, "see `hive forward list`"))
        lag = self._describe(name)["lag"]
        await self._stored.put({name: None})
        self._deliveries.pop(name).stop()
        self._core.changes.fire(Topic.WARNINGS)
        return Outcome(changed=True, notes=([f"it was {counted(lag, 'event')} behind"] if lag else []))

    @FlushForwards.handler
    async def flush(self, caller: Caller, request: FlushForwards) -> list[ForwardReport]:
        before = {one["name"]: one["rejected"] for one in self.report()}
        await self._writer.settle_debts()
        await self.retry()
        ends = {name: self._source_of(name).end() for name in self._stored}

        def behind() -> list[ForwardReport]:
            return [
                one for one in self.report() if one["lag"] > self._source_of(one["name"]).lag(ends.get(one["name"], ""))
            ]

        with trio.move_on_after(request.timeout):
            while behind():
                await trio.sleep(_FLUSH_POLL_S)
        if late := [
            f"{one['name']} is {counted(one['lag'], 'event')} behind"
            + (f" ({one['problem']})" if one["problem"] else "")
            for one in behind()
        ]:
            raise HiveError(
                f"after {request.timeout:g} seconds, {', and '.join(late)}", "it goes on while the daemon runs"
            )
        for one in self.report():
            if one["rejected"] > before.get(one["name"], 0):
                raise HiveError(
                    f"the receiver of {one['name']} rejected records: {one['rejection']}", "see `hive forward list`"
                )
        return self.report()

    def report(self) -> list[ForwardReport]:
        return [self._describe(name) for name in self._deliveries if name in self._stored]

    def _describe(self, name: str) -> ForwardReport:
        forward, delivery = self._stored[name], self._deliveries[name]
        return ForwardReport(
            name=name,
            format=forward.format,
            to=host_of(forward.url),
            kinds=["call.recorded"] if forward.has_commands else list(forward.kinds),
            lag=self._source_of(name).lag(delivery.cursor),
            problem=delivery.problem.message if delivery.problem else None,
            rejected=delivery.forward.rejected,
            rejection=delivery.forward.rejection or None,
        )

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        return [
            HiveWarning("forward", f"the forward {name} is stuck: {one.problem.message}", one.problem.hint)
            for name, one in self._deliveries.items()
            if one.problem
        ] + [
            HiveWarning(
                "forward",
                f"{name} has had {counted(one.forward.rejected, 'record')} rejected: {one.forward.rejection}",
                "put that right; to send them again, remove the forward and add it with --since",
            )
            for name, one in self._deliveries.items()
            if now_ms() - one.forward.rejected_ms < _WARNED_MS
        ]


def _require_valid(url: str, headers: dict[str, str]) -> None:
    try:
        parts = urlsplit(REFERENCE.sub("1", url))
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid and not REFERENCE.match(url):
        raise HiveError("that is not an http or https URL", "write one out, or name a secret as '${NAME}'")
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
            raise HiveError(f"{name} is not a valid header", "write Name=value, in ASCII and on one line")

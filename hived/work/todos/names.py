"""The names by which a todo can be assigned to someone, or mention them."""

import difflib
import re

from hive_protocol.projections import sessions
from hive_protocol.projections.todos import Holder
from hived.api.agents import AgentReport
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.core import Core
from hived.work.agents.feature import AgentsFeature

_ALIKE = 0.75


class Assignees:
    def __init__(self, core: Core, agents: AgentsFeature) -> None:
        self._replica = core.writer.replica
        self._key = core.writer.key
        self._people = core.people
        self._agent_store = agents.store
        self._agent_reports = agents.reports

    def of(self, caller: Caller) -> list[str]:
        """An agent that hive did not start stands for this device's owner."""
        record = self._agent_store.get(caller.agent.id) if caller.agent else None
        return _names(self._agent_reports.own(record)) if record else self._owners()

    def served_by(self, caller: Caller) -> list[str]:
        """Whose todos a caller may take: an agent works for its owner, too."""
        return [*self.of(caller), *self._owners()]

    def _owners(self) -> list[str]:
        """The name of this device's person, and those of their devices."""
        people, membership = self._people(), self._replica.membership
        devices = (membership.name_of(bytes.fromhex(key)) for key in sorted(people.devices(self._key)))
        return list(dict.fromkeys([people.name_of(self._key), *devices]))

    def holder(self, caller: Caller) -> Holder:
        agent, session = caller.agent, caller.session or ""
        if agent and (record := self._agent_store.get(agent.id)):
            return Holder(agent.id, session, self._agent_reports.own(record)["address"])
        write = sessions.latest(self._replica.state, session, self._key)
        return Holder("", session, write.event.session.name if write else agent.name if agent else "")

    def spawner(self, caller: Caller, todo: str) -> Holder | None:
        """Whoever started a worker on a todo, if that is an agent."""
        record = self._agent_store.get(caller.agent.id) if caller.agent else None
        parent = self._agent_store.get(record.shared.parent) if record and record.shared.todo == todo else None
        return self.holder(parent.caller()) if parent else None

    def resolve(self, caller: Caller, typed: str) -> tuple[str, list[str]]:
        """The name as its bearer spells it, and notes. One like no other may be that of an agent yet to start."""
        names = [name for agent in self._agent_reports.everyones() for name in _names(agent)]
        names += [
            name for one in self._replica.membership.present() for name in (one.name, self._people().name_of(one.key))
        ]
        known = {"me": self.of(caller)[0], "nobody": "", "": ""} | {name.casefold(): name for name in names}
        if (wanted := typed.strip().removeprefix("@").casefold()) in known:
            return known[wanted], []
        others = [name.casefold() for name in names if _unnumbered(name) != _unnumbered(wanted)]
        swapped = [name for name in others if sorted(name) == sorted(wanted)]
        if close := swapped or difflib.get_close_matches(wanted[:200], others, n=1, cutoff=_ALIKE):
            raise HiveError(f"no member or agent is called {typed}", f"did you mean {known[close[0]]}?")
        return typed, [f"no member or agent is called {typed} yet"]


def _names(agent: AgentReport) -> list[str]:
    """A session's own agent answers to the session's name, since every session has one called after its harness."""
    address = agent["address"]
    short = address.removesuffix(f"/{agent['name']}") if agent["role"] == "window" else agent["name"]
    return [short, address, agent["agent_id"]]


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+$", "#", name.casefold())

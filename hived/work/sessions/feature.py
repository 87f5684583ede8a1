"""Sessions: clones, and their tmux sessions."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature, GeneratedFile
from hived.core.runtime.tasks import Reactor
from hived.work.agents.feature import AgentsFeature
from hived.work.sessions.bases import Fetcher
from hived.work.sessions.changes import SessionChanges
from hived.work.sessions.clones import Clones
from hived.work.sessions.ending import SessionRemover
from hived.work.sessions.limits import SessionLimits
from hived.work.sessions.listing import INSPECT_S, SessionReports
from hived.work.sessions.overlaps import OVERLAP_TOPICS, SessionOverlaps
from hived.work.sessions.preparing import ClonePreparation
from hived.work.sessions.sharing import PathSharing
from hived.work.sessions.starting import SessionStarter
from hived.work.sessions.store import SessionStore
from hived.work.sessions.windows import SessionWindows
from hived.work.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class SessionsFeature(Feature):
    store: SessionStore
    starter: SessionStarter
    remover: SessionRemover
    fetcher: Fetcher
    windows: SessionWindows
    reports: SessionReports
    measured: SessionChanges
    overlaps: SessionOverlaps


def build(core: Core, agents: AgentsFeature, todos: TodosFeature) -> SessionsFeature:
    writer, device, configs, fetcher = core.writer, core.device, core.configs, Fetcher(core.device.processes)
    store, clones = SessionStore(writer, device), Clones(device, fetcher)
    windows = SessionWindows(configs, store, agents)
    measured = SessionChanges(store, core.repositories, core.changes)
    overlaps, sharing = SessionOverlaps(core, store, measured), PathSharing(core, store, measured, agents.monitor)
    reports = SessionReports(writer, store, agents, measured, overlaps, core.changes)
    preparation = ClonePreparation(device, store, clones, fetcher)
    starter = SessionStarter(writer, device, configs, store, clones, preparation, windows, reports, agents, todos)
    remover = SessionRemover(writer, configs, fetcher, store, clones, windows, reports, agents, todos.todos)
    shown = (Topic.SESSIONS, Topic.AGENTS, Topic.AGENT_STATES, Topic.LINKS)
    return SessionsFeature(
        store=store,
        starter=starter,
        remover=remover,
        fetcher=fetcher,
        windows=windows,
        limits=[SessionLimits(store).limit],
        reports=reports,
        measured=measured,
        overlaps=overlaps,
        advice=[overlaps.advice],
        handlers=[reports, measured, starter, remover],
        reactors=[
            Reactor("repair sessions", remover.repair, before_ready=True),
            Reactor("inspect clones", reports.keep_inspecting, [Topic.SESSIONS], busy_gap_s=INSPECT_S),
            Reactor("look for changed files", sharing.look, [Topic.SESSIONS], busy_gap_s=1),
            Reactor("share changed files", sharing.share, [*OVERLAP_TOPICS, Topic.CONFIG], busy_gap_s=1),
        ],
        files=[GeneratedFile("sessions.toml", reports.as_file, shown)],
    )

"""The files in `.hive/` that people edit."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.core.work import Scopes
from hived.govern.files.edits import HeldEdits
from hived.govern.files.generated import BUSY_GAP_S
from hived.govern.files.live import LiveFormat
from hived.govern.files.projects import ProjectFiles
from hived.govern.files.proposals import ConfigProposals
from hived.govern.files.servers_file import ServersFile
from hived.govern.files.trust_file import TrustFile
from hived.govern.files.watching import watch
from hived.govern.servers.feature import ServersFeature


@dataclass(frozen=True, kw_only=True)
class FilesFeature(Feature):
    projects: ProjectFiles


def build(core: Core, servers: ServersFeature, scopes: Scopes) -> FilesFeature:
    writer, device = core.writer, core.device
    edits, proposals = HeldEdits(writer, device, servers), ConfigProposals(core, servers)
    formats: list[LiveFormat] = [
        ServersFile(writer, device, edits, servers.servers),
        TrustFile(writer, edits, scopes.scope),
    ]
    projects = ProjectFiles(core, proposals, formats)
    shown = (Topic.SERVERS, Topic.TRUST)
    return FilesFeature(
        projects=projects,
        services=[Service("watch .hive", lambda: watch(device))],
        reactors=[
            Reactor("sync .hive", projects.sync, (*shown, Topic.SAVES, Topic.SETTINGS), busy_gap_s=BUSY_GAP_S),
            Reactor("drop overtaken edits", edits.drop_overtaken, shown),
        ],
        approvals=[edits.waiting, proposals.waiting],
        warnings=[projects.warnings],
        checks={"files": projects.check},
    )

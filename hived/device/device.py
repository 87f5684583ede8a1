"""This device's private side of one workspace, loaded."""

from hived.device import keys
from hived.device.documents import Document
from hived.device.paths import Folder
from hived.device.secrets import Secrets
from hived.device.settings import Settings


class Device:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.identity = keys.load(folder.key)
        self.settings = Document(folder.settings, Settings)
        self.secrets = Secrets(folder.secrets)

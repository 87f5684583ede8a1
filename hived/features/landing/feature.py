"""`hive session land`."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.crew.feature import CrewFeature
from hived.features.landing.landing import Landings
from hived.features.sessions.feature import SessionsFeature


def build(core: Core, sessions: SessionsFeature, crew: CrewFeature) -> Feature:
    return Feature(handlers=[Landings(core, sessions, crew.messaging)])

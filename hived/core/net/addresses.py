"""HOST:PORT, as people type it and as others can reach it."""

import errno
import ipaddress
import os
import re
import socket
from typing import NamedTuple, Self

import psutil
import trio

from hive_protocol import limits
from hived.api.errors import HiveError

_LOCAL_SUFFIXES = (".local", ".lan", ".home.arpa", ".internal")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"(?:tcp://)?(?:\[([0-9a-f:.]+)\]|([\w.-]{1,240}|\*|)):(\d{1,5})", text.strip().lower())
        if not parts or int(parts[3]) > 0xFFFF:
            raise HiveError(f"{text} is not an address", "write HOST:PORT, such as 0.0.0.0:7420 or [::1]:7420")
        host = parts[1] or parts[2]
        return cls("0.0.0.0" if host in ("", "*") else host, int(parts[3]))

    @classmethod
    def is_valid(cls, text: str) -> bool:
        try:
            cls.parse(text)
        except HiveError:
            return False
        return True

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    def is_local(self) -> bool:
        """Whether it can only be reached from the same network."""
        return not self.ip.is_global if self.ip else "." not in self.host or self.host.endswith(_LOCAL_SUFFIXES)

    def require_free(self) -> None:
        """Raise now what listening there would raise later."""
        try:
            socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET).close()
        except OSError as error:
            raise self.cannot_listen(error.errno) from error

    def cannot_listen(self, code: int | None) -> HiveError:
        if code == errno.EADDRINUSE:
            return HiveError(f"cannot listen at {self}: the port is in use", "choose another, or port 0 for a free one")
        cause = os.strerror(code).lower() if code and code > 0 else "the name is unknown"
        return HiveError(f"cannot listen at {self}: {cause}", "use an address of this machine, such as 0.0.0.0")

    async def resolve(self) -> list["Address"]:
        """Numeric addresses. ZeroMQ would resolve a name on the one thread that serves every link."""
        try:
            found = await trio.socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise HiveError(f"cannot resolve {self.host}", "check the name, or use an IP address") from error
        return list(dict.fromkeys(Address(str(entry[4][0]), self.port) for entry in found))


def reachable_at(listen: Address) -> list[str]:
    """The addresses to tell others, for a socket that listens at one."""
    if not listen.ip or not listen.ip.is_unspecified:
        return [str(listen)]
    families = (socket.AF_INET, socket.AF_INET6) if listen.ip.version == 6 else (socket.AF_INET,)
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    own = [
        Address(entry.address, listen.port)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family in families
    ]
    routable = [a for a in own if a.ip and not a.ip.is_loopback and not a.ip.is_link_local]
    return [str(a) for a in routable or [Address("127.0.0.1", listen.port)]][: limits.ADDRESSES]

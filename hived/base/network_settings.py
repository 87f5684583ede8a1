"""Proxies and certificates, read from variables as curl reads them."""

import ipaddress
import re
import ssl
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from hived.api.environment import Variables
from hived.api.errors import HiveError

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
NETWORK_VARIABLES = (
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *_BUNDLES,
    *("SSL_CERT_DIR", "GIT_SSL_CAINFO", "PIP_CERT", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
    *("NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "npm_config_cafile", "NPM_CONFIG_CAFILE"),
)
"""All that it takes to get out of a company's network."""
_SCHEMES = ("http", "https", "socks5", "socks5h")


class Proxy(NamedTuple):
    url: str
    variable: str

    def __str__(self) -> str:
        return f"the proxy {re.sub('(?<=//).*@', '', self.url)} ({self.variable})"


def proxy_for(url: str, variables: Variables) -> Proxy | None:
    parts = urlsplit(url)
    exempt = variables.get("no_proxy") or variables.get("NO_PROXY") or ""
    host, port = (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
    # No proxy can reach this machine's loopback.
    if any(
        _covers(entry, host, port) for entry in ("localhost", "127.0.0.0/8", "::1", *re.findall(r"[^,\s]+", exempt))
    ):
        return None
    for name in (f"{parts.scheme}_proxy", f"{parts.scheme}_proxy".upper(), "all_proxy", "ALL_PROXY"):
        if value := variables.get(name, "").strip():
            scheme, _, rest = value.rpartition("://")
            # Desktops write `socks://`.
            proxy = Proxy(f"{ {'': 'http', 'socks': 'socks5h'}.get(scheme.lower(), scheme.lower()) }://{rest}", name)
            if proxy.url.partition(":")[0] not in _SCHEMES:
                raise HiveError(f"hive cannot speak to {proxy}", f"use one of {', '.join(_SCHEMES)}")
            return proxy
    return None


def _covers(entry: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name, colon, own_port = entry.lower().rpartition(":")
    if colon and own_port.isdecimal():
        return int(own_port) == port and _covers(name, host, port)
    name = entry.lower().lstrip("*").strip(".")
    return entry == "*" or (bool(name) and (host == name or host.endswith(f".{name}")))


def certificates(variables: Variables) -> ssl.SSLContext:
    """The system's authorities, and those that any of the usual variables name."""
    context = ssl.create_default_context()
    for name in (*_BUNDLES, "SSL_CERT_DIR"):
        if path := variables.get(name):
            try:
                context.load_verify_locations(*((None, path) if name == "SSL_CERT_DIR" else (path,)))
            except OSError as error:
                raise HiveError(
                    f"{name} names {path}, which holds no certificates", "correct it, or unset it"
                ) from error
    return context


def unreachable(url: str, variables: Variables, error: BaseException) -> str:
    """Why a request got no answer, to follow "cannot be reached"."""
    proxy = proxy_for(url, variables)
    return f"{f' through {proxy}' if proxy else ''}: {str(error) or type(error).__name__}"

"""Downloading a manifest. This runs in the client, so that the terminal's proxy settings apply."""

import os
import re
import time
from urllib.parse import urlsplit

import httpx2

from hived.api.errors import HiveError
from hived.base.network_settings import certificates, proxy_for, unreachable

TIMEOUT_S = 20
REDIRECTS = 10
_BLOB = re.compile(r"https://(?:www\.)?github\.com/([^/]+/[^/]+)/(?:blob|raw)/([^?#]+).*", re.IGNORECASE)
_SHORTHAND = re.compile(r"(?:github\.com/)?(\w[\w-]*/[\w.-]+)/([^?#]+)")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def addresses(reference: str) -> list[str]:
    """The URLs to try for a reference, in order. There are none if it is not one."""
    raw = os.environ.get("HIVE_GITHUB_RAW_URL", "https://raw.githubusercontent.com")
    if blob := _BLOB.fullmatch(reference):
        return [f"{raw}/{blob[1]}/{blob[2]}"]
    if "://" in reference:
        return [reference]
    short = _SHORTHAND.fullmatch(reference)
    return [f"{raw}/{short[1]}/{ref}/{short[2]}" for ref in ("main", "HEAD")] if short else []


def fetch(urls: list[str], limit: int) -> bytes:
    url, *others = urls
    shown = re.sub(r"(?<=//)[^/@]*@|\?.*", "", url)
    try:
        for _ in range(REDIRECTS):
            _require_private(url)
            proxy = proxy_for(url, os.environ)
            with (
                httpx2.Client(
                    proxy=proxy.url if proxy else None,
                    verify=certificates(os.environ),
                    timeout=TIMEOUT_S,
                    trust_env=False,
                ) as client,
                client.stream("GET", url, headers={"User-Agent": "hive", "Accept-Encoding": "identity"}) as response,
            ):
                if response.next_request:
                    url = str(response.next_request.url)
                elif response.is_success:
                    return _read(response, limit, shown)
                elif response.status_code == 404 and others:
                    return fetch(others, limit)
                else:
                    raise _explain(response, shown)
    except (ValueError, httpx2.InvalidURL) as error:
        raise HiveError(f"cannot fetch {shown}: {error}", "check the address") from error
    except (OSError, httpx2.HTTPError) as error:
        raise HiveError(
            f"cannot fetch {shown}{unreachable(url, os.environ, error)}",
            "check the address, the network and HTTPS_PROXY",
        ) from error
    raise HiveError(f"{shown} redirects over {REDIRECTS} times", "give the address of the file itself")


def _read(response: httpx2.Response, limit: int, shown: str) -> bytes:
    content, deadline = b"", time.monotonic() + TIMEOUT_S
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > limit:
            raise HiveError(f"{shown} is over {limit >> 20} MiB", "check that it is the right file")
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took over {TIMEOUT_S} s")
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise HiveError(f"{shown} is an HTML page, not a manifest", "give the address of the file itself")
    return content


def _explain(response: httpx2.Response, shown: str) -> HiveError:
    status = response.status_code
    if status == 429 or (status == 403 and response.headers.get("x-ratelimit-remaining") == "0"):
        return HiveError(
            f"{shown} is rate limited (HTTP {status})", "wait a while, or download the file and install that"
        )
    if status == 404:
        return HiveError(
            f"{shown} was not found (HTTP 404)", "check the path; from a private repository, download the file first"
        )
    return HiveError(f"{shown} answered HTTP {status}", "for a server's own address, use `hive mcp add ID --url URL`")


def _require_private(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _LOOPBACK):
        raise HiveError(
            f"{parts.scheme}://{parts.hostname or ''} is not https",
            "a manifest names commands to run, so it must come over https",
        )

"""Downloading a manifest. This runs in the client, so that the terminal's proxy settings apply."""

import http.client
import os
import re
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, urlsplit

from hived.api.errors import HiveError

TIMEOUT_S = 20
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
        _require_private(url)
        request = urllib.request.Request(quote(url, safe="%/:?&=#@+,;[]"), headers={"User-Agent": "hive"})
        with urllib.request.build_opener(_Redirects).open(request, timeout=TIMEOUT_S) as response:
            content = _read(response, limit, shown)
    except urllib.error.HTTPError as error:
        if error.code == 404 and others:
            return fetch(others, limit)
        raise _explain(error, shown) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise HiveError(f"cannot fetch {shown}: {cause}", "check the address, the network and HTTPS_PROXY") from error
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise HiveError(f"{shown} is an HTML page, not a manifest", "give the address of the file itself")
    return content


def _read(response: http.client.HTTPResponse, limit: int, shown: str) -> bytes:
    content, deadline = b"", time.monotonic() + TIMEOUT_S
    while chunk := response.read1(1 << 16):
        content += chunk
        if len(content) > limit:
            raise HiveError(f"{shown} is over {limit >> 20} MiB", "check that it is the right file")
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took over {TIMEOUT_S} s")
    return content


def _explain(error: urllib.error.HTTPError, shown: str) -> HiveError:
    if error.code == 429 or (error.code == 403 and error.headers.get("x-ratelimit-remaining") == "0"):
        return HiveError(
            f"{shown} is rate limited (HTTP {error.code})", "wait a while, or download the file and install that"
        )
    if error.code == 404:
        return HiveError(
            f"{shown} was not found (HTTP 404)", "check the path; from a private repository, download the file first"
        )
    return HiveError(
        f"{shown} answered HTTP {error.code}", "for a server's own address, use `hive mcp add ID --url URL`"
    )


def _require_private(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _LOOPBACK):
        raise HiveError(
            f"{parts.scheme}://{parts.hostname or ''} is not https",
            "a manifest names commands to run, so it must come over https",
        )


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> urllib.request.Request | None:
        _require_private(args[-1])
        return super().redirect_request(*args)

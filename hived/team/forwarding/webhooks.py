"""The requests of a webhook: one for each event."""

import base64
import hmac
import html
import json
import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

from hived.api.history import Entry
from hived.base.wording import plain

_JSON = {"Content-Type": "application/json"}
_SLACK_CHARACTERS = 3000


class Post(NamedTuple):
    path: str
    """What follows the forward's URL."""
    headers: dict[str, str]
    body: bytes
    records: int = 1
    is_retried: Callable[[int], bool] = lambda status: status not in (400, 413, 415, 422)
    read_rejections: Callable[[bytes], tuple[int, str]] = lambda answer: (0, "")
    """This gives how many records a successful answer rejects, and why."""


class Sender(NamedTuple):
    workspace: str
    workspace_name: str


def new_signing_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def signed(entry: Entry, sender: Sender, secret: str) -> Post:
    """Sign an event as Standard Webhooks specifies, so that its libraries can check it."""
    body, now = json.dumps(entry | sender._asdict()).encode(), str(int(time.time()))
    key, message = base64.b64decode(secret.removeprefix("whsec_")), f"{entry['id']}.{now}.".encode() + body
    signature = f"v1,{base64.b64encode(hmac.digest(key, message, 'sha256')).decode()}"
    return Post("", _JSON | {"webhook-id": entry["id"], "webhook-timestamp": now, "webhook-signature": signature}, body)


def for_slack(entry: Entry, sender: Sender) -> Post:
    """Slack makes mentions and links of what is in angle brackets, and formats the rest unless told not to."""
    line = plain(f"{sender.workspace_name}: {entry['author']} {entry['summary']}")[:_SLACK_CHARACTERS]
    text = html.escape(line + (" [void]" if entry["void"] else ""), quote=False)
    message = {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return Post("", _JSON | {"webhook-id": entry["id"]}, json.dumps(message).encode())

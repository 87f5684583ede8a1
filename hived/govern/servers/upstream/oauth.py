"""OAuth 2.1 through the SDK, which binds tokens to a server's URL and refreshes them one at a time."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp.client import oauth

from hive_protocol.projections.catalog import OAuthClient
from hived.api.environment import Variables
from hived.api.errors import HiveError, sole_error
from hived.base.http_client import http_client
from hived.base.network_settings import proxy_for
from hived.core.device.private import Table
from hived.govern.servers.launches import ServerLaunch

FIXED_REDIRECT = "http://127.0.0.1:51736/callback"
LOGIN_S = 300
REQUEST_S = 30
_USER = "owner"


class Logins:
    def __init__(self, tokens: Path, issuers: Table[str]) -> None:
        self._store = oauth.FileOAuthStore(tokens, encryption_key=None)
        self._issuers = issuers
        self._auths: dict[tuple[str, OAuthClient | None, str | None], oauth.UserAuth] = {}
        self._networks: dict[str, Variables] = {}
        """This holds the variables of each URL's latest caller.

        Callers share one login, so that it is refreshed once.
        """

    def auth(self, launch: ServerLaunch) -> oauth.UserAuth:
        """The login for a server.

        It never opens a browser: without tokens, a request raises AuthorizationRequiredError.
        """
        url = launch.definition.url or ""
        key, self._networks[url] = (url, launch.definition.oauth, self._issuers.get(url)), launch.network
        if key not in self._auths:
            app = oauth.OAuthApp(
                "hive",
                store=self._store,
                server_settings={url: _settings(*key[1:])},
                http_client_factory=lambda: http_client(self._networks[url], timeout=REQUEST_S),
            )
            self._auths[key] = app.auth(url, user_id=_USER)
        return self._auths[key]

    async def log_in(self, launch: ServerLaunch, show: Callable[[str], Awaitable[None]]) -> None:
        definition = launch.definition
        try:
            if definition.oauth and definition.oauth.client_id:
                discovery = await self.auth(launch).discover()
                await self._issuers.put({definition.url or "": str(discovery.authorization_server.issuer)})
            await oauth.authorize_in_browser(self.auth(launch), open_url=show, timeout=LOGIN_S)
        except* oauth.PreRegistrationRequiredError as group:
            hint = f"register an app there that redirects to {FIXED_REDIRECT}, and give the server its oauth.client_id"
            raise HiveError("its provider does not register clients by itself", hint) from group
        except* (oauth.OAuthError, OSError) as group:
            through = f" through {proxy}" if (proxy := proxy_for(definition.url or "", launch.network)) else ""
            raise HiveError(f"the login{through} failed: {sole_error(group)}", "try again") from group

    async def log_out(self, launch: ServerLaunch) -> bool:
        auth = self.auth(launch)
        had_tokens = await auth.get_tokens() is not None
        await auth.delete_tokens()
        return had_tokens


def _settings(client: OAuthClient | None, issuer: str | None) -> oauth.ServerSettings:
    client = client or OAuthClient()
    registered = None
    if client.client_id and issuer:
        registered = oauth.RegisteredClient(
            issuer=issuer, client_id=client.client_id, client_secret=client.client_secret
        )
    # A fixed redirect drops the SDK's check against a mix-up of providers, so it is not the default.
    redirect = client.redirect_uri or (FIXED_REDIRECT if client.client_id else None)
    return oauth.ServerSettings(
        client=registered, scopes=client.scopes or None, redirect_uri=redirect, allow_fixed_redirect_uri=bool(redirect)
    )

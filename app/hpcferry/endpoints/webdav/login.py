"""Finds the files behind a site's URL, gets the secret if one is needed, and tests it."""

import asyncio
import contextlib
from collections.abc import Sequence

from hpcferry.endpoints.base import Capacity
from hpcferry.endpoints.web.client import HttpClient
from hpcferry.endpoints.web.login import WebLogin
from hpcferry.endpoints.web.secrets import SecretRefused, keep_secret, log_in_with_secret
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import TEMPORARY, Api, Reply
from hpcferry.endpoints.webdav.browser_login import app_password_from_browser
from hpcferry.endpoints.webdav.credentials import Credentials, basic, bearer, secret_from_command
from hpcferry.endpoints.webdav.endpoint import WebDavEndpoint
from hpcferry.endpoints.webdav.nextcloud import Nextcloud, has_own_path, json_in, text_in
from hpcferry.endpoints.webdav.removing import Remover
from hpcferry.endpoints.webdav.renaming import Renamer
from hpcferry.endpoints.webdav.server import Server
from hpcferry.endpoints.webdav.trials import Trials
from hpcferry.endpoints.webdav.urls import Root, is_same_server, without_secrets
from hpcferry.model.errors import FileError, LoginFailed
from hpcferry.model.questions import Prompt
from hpcferry.model.sites.webdav import WebDavLogin, WebDavSite
from hpcferry.model.text import shown
from hpcferry.ssh.prompter import LoginServices
from hpcferry.system.tasks import in_thread

# Each request occupies one of the server's workers, which all its users share.
_FILES_AT_ONCE = 16
_REQUESTS_AT_ONCE = 16
_STREAMS_AT_ONCE = 4
_ADVICE_FOR_SCRIPTS = "Run “hpcferry check SITE --remember” in a terminal, or give the site a password command."


async def log_in(site: WebDavSite, address: str, services: LoginServices, probe_timeout: float | None) -> WebLogin:
    site, token_in_url = site.split_secret()
    client = await HttpClient.open(site, _REQUESTS_AT_ONCE)
    try:
        steps = _Steps(site, client, services, probe_timeout)
        await steps.run(token_in_url)
        return await steps.result(address)
    except FileError as error:
        client.close()
        raise LoginFailed(site.name, f"The login to {site.name} failed. {error.reason}", error.advice) from error
    except BaseException:
        client.close()
        raise


class _Steps:
    def __init__(self, site: WebDavSite, client: HttpClient, services: LoginServices, timeout: float | None) -> None:
        self._site = site
        self._client = client
        self._services = services
        self._timeout = timeout
        self._api = Api(client, Root.at(site.url), Credentials())
        self._nextcloud: Nextcloud | None = None
        self._user_id = ""

    async def run(self, token_in_url: str) -> None:
        site = self._site
        async with self._client.first_contact(self._timeout):
            is_open = await self._look_without_login()
        if self._nextcloud and self._nextcloud.share:
            await self._open_share(self._nextcloud)
        elif token_in_url:
            await self._attempt(Credentials(bearer(site, token_in_url)))
        elif site.secret_command:
            await self._with_command()
        elif site.login is WebDavLogin.BROWSER:
            await self._with_browser()
        elif site.login is WebDavLogin.TOKEN:
            await self._ask([Prompt("Token:")])
        elif site.user:
            await self._ask([Prompt(f"Password for {shown(site.user)}:")])
        elif not is_open or await self._stored():
            await self._ask([Prompt("User:", echo=True), Prompt("Password:")])

    async def _look_without_login(self) -> bool:
        """Finds out what kind of server this is. Returns whether it shows its files to everyone."""
        reply = await self._ask_about_root()
        if has_own_path(self._api.root.url) or reply.status not in (207, 401):
            self._nextcloud = await Nextcloud.behind(self._api)
        if not self._nextcloud and reply.status not in (401, 403, 404):  # a server may hide its folders from strangers
            self._require_webdav(reply)
        if not self._nextcloud and reply.status == 404 and not await self._has_login():
            self._require_webdav(reply)
        return reply.status == 207 and not self._nextcloud

    async def _has_login(self) -> bool:
        site = self._site
        return bool(site.user or site.secret_command or site.login is WebDavLogin.TOKEN or await self._stored())

    async def _ask_about_root(self) -> Reply:
        """Sends a PROPFIND. If the server has moved the folder, all later requests go to the new place."""
        api = self._api
        reply = await api.send(listing.propfind(b"/", 0), waits_out=TEMPORARY - {500})
        if reply.status in (207, 401):
            if is_same_server(api.root.url, reply.url):
                api.root = Root(Root.at(reply.url).url, api.root.query)
            elif reply.status == 401:
                message = f"{api.label} redirects to another server, {without_secrets(reply.url)}."
                raise LoginFailed(api.label, message, "No password was sent there. If you trust it, use it as the URL.")
        return reply

    def _require_webdav(self, reply: Reply) -> None:
        if reply.status != 207:
            where = without_secrets(self._api.root.url)
            message = f"There is no WebDAV folder at {where}. The server answers HTTP {reply.status}."
            raise LoginFailed(self._site.name, message, "Look up the WebDAV address in the center's documentation.")

    # The ways to get a secret

    async def _stored(self) -> str | None:
        return await in_thread(lambda: self._services.secrets.recall(self._site.secret_name))

    async def _ask(self, prompts: list[Prompt], user: str = "") -> None:
        async def attempt(answers: Sequence[str]) -> None:
            if self._site.login is WebDavLogin.TOKEN and not user:
                await self._attempt(Credentials(bearer(self._site, answers[0])))
            else:
                name = answers[0].strip() if len(answers) > 1 else user or self._site.user
                await self._attempt(Credentials(basic(name, answers[-1]), name))

        await log_in_with_secret(self._site, self._services, prompts, attempt, _ADVICE_FOR_SCRIPTS)

    async def _with_command(self) -> None:
        site = self._site
        is_token = site.login is WebDavLogin.TOKEN
        if not (is_token or site.user):
            advice = "Give the user in the site's settings, or set its login to “token”."
            raise LoginFailed(site.name, f"{site.name} has a command for the password, but no user.", advice)

        async def header() -> str:
            secret = await secret_from_command(site)
            return bearer(site, secret) if is_token else basic(site.user, secret)

        await self._attempt(Credentials(await header(), "" if is_token else site.user, header))

    async def _with_browser(self) -> None:
        site = self._site
        if not self._nextcloud:
            message = f"{site.name} is not a Nextcloud, so it has no login with the web browser."
            raise LoginFailed(site.name, message, "Set the site's login to “password” or “token”.")
        user, _, password = (await self._stored() or "").partition("\n")
        if password:
            with contextlib.suppress(SecretRefused):  # the user has revoked it
                await self._attempt(Credentials(basic(user, password), user))
                return
        without_login = Api(self._client, self._nextcloud.base, Credentials())
        user, password = await app_password_from_browser(without_login, self._services)
        # The server tells the password only once, so it is stored before anything else can fail.
        has_keyring = await in_thread(self._services.secrets.has_keyring)
        await keep_secret(site, self._services, f"{user}\n{password}", in_keyring=has_keyring)
        await self._attempt(Credentials(basic(user, password), user))

    async def _open_share(self, nextcloud: Nextcloud) -> None:
        api, user = self._api, "anonymous"
        api.root = nextcloud.root_of_share(is_old_server=False)
        api.headers = {"X-Requested-With": "XMLHttpRequest"}  # without it, a public link can only be downloaded
        if (reply := await self._ask_about_root()).status not in (207, 401):
            api.root, user = nextcloud.root_of_share(is_old_server=True), nextcloud.share
            api.credentials = Credentials(basic(user, ""))
            reply = await self._ask_about_root()
        if reply.status == 401:
            await self._ask([Prompt("Password of the link:")], user)
        else:
            self._require_webdav(reply)

    # Testing it

    async def _attempt(self, credentials: Credentials) -> None:
        api, nextcloud = self._api, self._nextcloud
        api.credentials = credentials
        async with self._client.first_contact(None):
            if nextcloud and not nextcloud.share:
                reply = await nextcloud.ask_for_user(api)
                self._require_accepted(reply)
                self._user_id = text_in(json_in(reply), "ocs", "data", "id")
                api.root = nextcloud.files_of(self._user_id)
            reply = await self._ask_about_root()
        self._require_accepted(reply)
        if reply.status != 403:  # the rights may be limited to a folder further down
            self._require_webdav(reply)

    def _require_accepted(self, reply: Reply) -> None:
        if reply.status != 401:
            return
        name, offered = self._site.name, reply.headers.get("WWW-Authenticate", "").lower()
        if offered.startswith(("digest", "ntlm", "negotiate")) and not _offers_our_login(reply):
            message = f"{name} wants a kind of login that HPC Ferry does not have ({shown(offered.split()[0][:20])})."
            raise LoginFailed(name, message, "Ask the center for a login with a password (Basic) or a token.")
        if self._api.credentials.header.startswith("Bearer"):
            raise SecretRefused(name, f"{name} does not accept the token. It may have expired.", "Get a new one.")
        message = f"{name} does not accept the user or the password."
        if self._nextcloud and not self._nextcloud.share:
            message += " With a second factor or single sign-on, you need an app password or the login “browser”."
        raise SecretRefused(name, message)

    async def result(self, address: str) -> WebLogin:
        api, nextcloud = self._api, self._nextcloud
        api.is_logged_in = True
        chunks = await nextcloud.chunks_of(self._user_id, api) if nextcloud else None
        trials, streams, capacity = Trials(api), asyncio.Semaphore(_STREAMS_AT_ONCE), Capacity(_FILES_AT_ONCE)

        def endpoint(api: Api) -> WebDavEndpoint:
            renamer = Renamer(api, trials)
            server = Server(api, trials, renamer, Remover(api, trials, renamer), streams, bool(nextcloud), chunks)
            return WebDavEndpoint(server, nextcloud.start_folder if nextcloud else b"/", capacity)

        return WebLogin(self._client, address, self._identity(), endpoint(api), endpoint(api.urgent()))

    def _identity(self) -> str:
        credentials = self._api.credentials
        if self._nextcloud and self._nextcloud.share:
            return "The public link is open."
        if user := credentials.user or self._user_id:
            return f"Logged in as {shown(user)}."
        return "Logged in with a token." if credentials.header else "No login is needed."


def _offers_our_login(reply: Reply) -> bool:
    """A server may offer several kinds of login, each in a header of its own."""
    offers = (value.lower() for name, value in reply.headers.items() if name.lower() == "www-authenticate")
    return any("basic" in offer or "bearer" in offer for offer in offers)

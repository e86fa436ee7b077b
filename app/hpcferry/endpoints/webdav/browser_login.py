"""Nextcloud's Login Flow v2: the user logs in with the web browser, and the server gives us an app password."""

import asyncio
from urllib.parse import urlencode

from hpcferry.endpoints.webdav.api import Api, Call
from hpcferry.endpoints.webdav.nextcloud import json_in, text_in
from hpcferry.endpoints.webdav.urls import Root, followed
from hpcferry.model.errors import LoginFailed, Unanswered
from hpcferry.model.questions import LogInWithBrowser, SecretStorage
from hpcferry.ssh.prompter import LoginServices
from hpcferry.system.tasks import first_of, in_thread

POLL_SECONDS = 1.0
_VALID_SECONDS = 20 * 60  # after this, the server has forgotten the login


async def app_password_from_browser(api: Api, services: LoginServices) -> tuple[str, str]:
    """Returns the login name and a new app password. `api` leads to the server's own address, without a login."""
    site = api.label
    offer = json_in(await api.send(Call("POST", b"/index.php/login/v2")))
    links = text_in(offer, "login"), text_in(offer, "poll", "endpoint")
    page, poll_url = (followed(api.root.url + "/", link) if link else None for link in links)
    if not (page and poll_url and (token := text_in(offer, "poll", "token"))):
        advice = "Make an app password in its security settings, and set the site's login to “password”."
        raise LoginFailed(site, f"{site} offers no safe login with the web browser.", advice)
    folder, _, name = poll_url.partition("?")[0].rpartition("/")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    poll = Call("POST", name.encode(), form, urlencode({"token": token}).encode())
    granted: list[tuple[str, str]] = []

    async def wait_for_the_server() -> None:
        server = api.at(Root(folder))
        reply = await server.send(poll)
        while reply.status == 404:
            await asyncio.sleep(POLL_SECONDS)
            reply = await server.send(poll)
        user, password = (text_in(json_in(reply), key) for key in ("loginName", "appPassword"))
        if not (user and password):
            raise LoginFailed(site, f"The login in the browser failed (HTTP {reply.status}).", "Try it again.")
        granted.append((user, password))

    async def wait_for_a_refusal() -> None:
        keeping = SecretStorage.KEYRING if await in_thread(services.secrets.has_keyring) else SecretStorage.UNTIL_QUIT
        if await services.asker.ask(LogInWithBrowser(site, page, keeping)):
            await asyncio.Event().wait()

    try:
        async with asyncio.timeout(_VALID_SECONDS):
            await first_of([wait_for_the_server(), wait_for_a_refusal()])
    except TimeoutError:
        raise Unanswered(site) from None
    if not granted:
        advice = "Log in once in the window, or run “hpcferry check SITE” in a terminal."
        raise LoginFailed(site, f"{site} needs a login in the web browser, and none was made.", advice)
    return granted[0]

"""Gets the secret of a login from the keyring or from the user, and stores it once it has worked."""

from collections.abc import Awaitable, Callable, Sequence

from hpcferry.model.errors import LoginFailed, Refused
from hpcferry.model.events import Notice
from hpcferry.model.questions import GiveSecrets, Prompt, SecretStorage
from hpcferry.model.sites.site import Site
from hpcferry.ssh.prompter import LoginServices
from hpcferry.system.tasks import in_thread

_MOST_TRIES = 3


class SecretRefused(LoginFailed):
    """The server does not accept this password, token or key."""


async def log_in_with_secret(
    site: Site,
    services: LoginServices,
    prompts: Sequence[Prompt],
    attempt: Callable[[Sequence[str]], Awaitable[None]],
    advice_for_scripts: str,
) -> None:
    """Calls `attempt` with one answer for each prompt, until it does not raise `SecretRefused`.

    The answers are stored under the site's `secret_name`, one on each line. A stored secret that is refused stays
    until another has worked, because a portal shows a secret key only once.
    """
    store = services.secrets
    refusal: SecretRefused | None = None
    stored = await in_thread(lambda: store.recall(site.secret_name))
    if stored and len(lines := stored.split("\n")) == len(prompts):
        try:
            await attempt(lines)
            return
        except SecretRefused as error:
            refusal = error
    keeping = SecretStorage.KEYRING if await in_thread(store.has_keyring) else SecretStorage.UNTIL_QUIT
    for _ in range(_MOST_TRIES):
        problem = refusal.message if refusal else ""
        if not (answer := await services.asker.ask(GiveSecrets(site.name, tuple(prompts), "", problem, keeping))):
            break
        try:
            await attempt(answer.replies)
        except SecretRefused as error:
            refusal = error
        else:
            await keep_secret(site, services, "\n".join(answer.replies), in_keyring=answer.remember)
            return
    raise refusal or LoginFailed(site.name, f"{site.name} needs a login, and none was given.", advice_for_scripts)


async def keep_secret(site: Site, services: LoginServices, secret: str, *, in_keyring: bool) -> None:
    try:
        await in_thread(lambda: services.secrets.keep(site.secret_name, secret, in_keyring=in_keyring))
    except Refused as error:
        services.emit(Notice(None, str(error)))

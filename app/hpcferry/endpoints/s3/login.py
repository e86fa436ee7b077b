"""Finds the keys for a store, and tests them with one request."""

import os
import re
from collections.abc import Sequence

from hpcferry.config.aws_profiles import AwsProfile, read_profiles
from hpcferry.endpoints.base import Capacity
from hpcferry.endpoints.s3.api import Api, Call, split_bucket
from hpcferry.endpoints.s3.endpoint import S3Endpoint
from hpcferry.endpoints.s3.lookup import Lookup
from hpcferry.endpoints.s3.refusals import StoreError
from hpcferry.endpoints.s3.signing import Keys
from hpcferry.endpoints.s3.trials import Trials
from hpcferry.endpoints.s3.upload import Store
from hpcferry.endpoints.web.client import HttpClient
from hpcferry.endpoints.web.login import WebLogin
from hpcferry.endpoints.web.secrets import SecretRefused, log_in_with_secret
from hpcferry.model.errors import BadInput, FileError, LoginFailed
from hpcferry.model.events import Notice
from hpcferry.model.questions import Prompt
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.text import duration_text, shown
from hpcferry.ssh.prompter import LoginServices
from hpcferry.system.tasks import in_thread

_FILES_AT_ONCE = 64
_REQUESTS_AT_ONCE = 64
_WORTH_A_NOTICE_SECONDS = 600


async def log_in(site: S3Site, services: LoginServices, probe_timeout: float | None) -> WebLogin:
    """Takes the keys from the site's profile, else from the environment, else from the keyring or the user."""
    logins: list[WebLogin] = []

    async def attempt(keys: Keys | None, origin: str, region: str = "") -> None:
        logins.append(await _log_in_with(site, keys, origin, site.region or region, services, probe_timeout))

    async def attempt_with(answers: Sequence[str]) -> None:
        access_key, secret_key = (site.access_key, *answers) if site.access_key else answers
        await attempt(Keys(access_key.strip(), secret_key.strip()), "")

    if site.anonymous:
        await attempt(None, "")
    elif site.profile:
        await attempt(*await _from_profile(site, site.profile))
    elif (keys := _from_environment()) and site.access_key in ("", keys.access_key):
        await attempt(keys, " from AWS_ACCESS_KEY_ID", os.environ.get("AWS_REGION", "").strip())
    elif (profile := os.environ.get("AWS_PROFILE")) and not site.access_key:
        await attempt(*await _from_profile(site, profile))
    else:
        prompts = [Prompt(f"Secret key for {site.access_key}:")]
        if not site.access_key:
            prompts = [Prompt("Access key:", echo=True), Prompt("Secret key:")]
        in_a_terminal = f"Run “hpcferry check {site.name} --remember” in a terminal"
        advice = f"{in_a_terminal}, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        await log_in_with_secret(site, services, prompts, attempt_with, advice)
    return logins[0]


def _from_environment() -> Keys | None:
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    keys = Keys(*(os.environ.get(name, "").strip() for name in names))
    return keys if keys.access_key and keys.secret_key else None


async def _from_profile(site: S3Site, name: str) -> tuple[Keys, str, str]:
    """Returns the keys, words that say where they are from, and the region."""
    try:
        profiles: dict[str, AwsProfile] = await in_thread(read_profiles)
    except BadInput as error:
        raise LoginFailed(site.name, error.message, error.advice) from error
    if not (profile := profiles.get(name)):
        advice = f"The choices are: {shown(', '.join(profiles))}." if profiles else "Add it to ~/.aws/credentials."
        raise LoginFailed(site.name, f"There is no AWS profile “{shown(name)}”.", advice)
    if not (profile.access_key and profile.secret_key):
        advice = "Give it aws_access_key_id and aws_secret_access_key. Roles and single sign-on are not supported."
        raise LoginFailed(site.name, f"The AWS profile “{shown(name)}” has no keys.", advice)
    keys = Keys(profile.access_key, profile.secret_key, profile.session_token)
    return keys, f" from the AWS profile {shown(name)}", profile.region


async def _log_in_with(
    site: S3Site, keys: Keys | None, origin: str, region: str, services: LoginServices, probe_timeout: float | None
) -> WebLogin:
    if keys and not re.fullmatch(r"[!-~]+", keys.access_key + keys.session_token + region):
        raise SecretRefused(site.name, f"The access key{origin} is empty, or has spaces or accents.", "Copy it again.")
    client = await HttpClient.open(site, _REQUESTS_AT_ONCE)
    try:
        api = Api(client, site, keys, region)
        async with client.first_contact(probe_timeout):
            await _test_keys(api, site)
    except SecretRefused as error:
        client.close()
        where = f" The key came{origin}." if origin else ""
        raise SecretRefused(site.name, error.message + where, error.advice) from None
    except BaseException:
        client.close()
        raise
    if abs(offset := client.clock.ahead_of_ours) > _WORTH_A_NOTICE_SECONDS:
        message = f"This computer's clock differs from that of {site.name} by {duration_text(abs(offset))}."
        services.emit(Notice(None, f"{message} Transfers still work. Check your date and time."))
    capacity = Capacity(_FILES_AT_ONCE)

    def endpoint(api: Api, *, browsing: bool) -> S3Endpoint:
        store = Store(api, Lookup(api, site.start_folder), Trials(api))
        return S3Endpoint(store, site.start_folder, capacity, browsing=browsing)

    identity = f"Logged in with the key {shown(keys.access_key)}{origin}." if keys else "No key is used."
    return WebLogin(client, site.server, identity, endpoint(api, browsing=False), endpoint(api.urgent(), browsing=True))


async def _test_keys(api: Api, site: S3Site) -> None:
    """Raises `SecretRefused` if the keys are wrong. A lack of rights is no error here, since keys are often limited."""
    bucket, folder = split_bucket(site.start_folder)
    query: dict[str, str | bytes] = {"list-type": "2", "max-keys": "1", "prefix": folder + b"/" if folder else b""}
    try:
        await api.call(Call("GET", b"/" + bucket, query if bucket else {}))
    except StoreError as error:
        if error.code == "SignatureDoesNotMatch":
            raise SecretRefused(site.name, f"{site.name} does not accept the secret key.", "Copy it again.") from None
        raise LoginFailed(site.name, f"The login to {site.name} failed. {error.reason}", "Check its URL.") from None
    except FileError:
        pass

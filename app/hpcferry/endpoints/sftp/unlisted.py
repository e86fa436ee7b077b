"""Finding the entries that a server has left out of a listing, as when one storage target of Lustre is down."""

import secrets
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, is_disposable_name, temporary_name
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Unreadable
from hpcferry.ssh import listings
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import in_batches

_ADVICE = "Part of the center's storage may not be working. Retry later. If it happens again, ask the center's support."


async def unlisted_entries(
    endpoint: Endpoint, shell: Shell, folder: bytes, listed: list[Entry], trust_shell: Callable[[], Awaitable[bool]]
) -> list[Entry]:
    """Returns the entries of `folder` that the shell can see, but that are missing from `listed`.

    `trust_shell` returns whether the shell sees the same files as SFTP, and sees changes to them at once.
    """
    names = await listings.names_in(shell, folder) or set()
    found: list[Entry] = []
    not_found: list[bytes] = []

    async def examine(name: bytes) -> None:
        try:
            found.append(await endpoint.stat(paths.join(folder, name)))
        except NotFound:
            not_found.append(name)
        except FileError as error:
            found.append(_unreadable(name, error))

    unlisted = names - {entry.name for entry in listed}
    to_examine = [name for name in unlisted if paths.is_plain_name(name) and not is_disposable_name(name)]
    await in_batches(examine, to_examine)
    # A file that was just deleted is gone from a second listing. A file whose data is lost is still listed.
    if not_found and await trust_shell():
        still_there = (await listings.names_in(shell, folder) or set()).intersection(not_found)
        found += [_unreadable(name, NotFound(name)) for name in still_there]
    return found


def _unreadable(name: bytes, error: FileError) -> Unreadable:
    return Unreadable.named(
        name, f"It is in its folder, but the server cannot give its details. {error.reason} {_ADVICE}"
    )


async def shell_shares_home(endpoint: Endpoint, shell: Shell) -> bool:
    """Tests whether the shell and SFTP see the same home folder.

    With a chroot, they can see different files under one path.
    """
    try:
        home = await endpoint.resolve(b"~")
        name = temporary_name(secrets.token_hex(4), b"probe")
        await endpoint.write_small(paths.join(home, name), b"")
    except FileError:
        return False
    seen = await listings.names_in(shell, home) or set()
    await discard(endpoint, paths.join(home, name))
    return name in seen

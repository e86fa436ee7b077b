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

_ADVICE = "Part of the center's storage may be down. Retry later, and tell the center if it stays."


async def unlisted_entries(
    endpoint: Endpoint, shell: Shell, folder: bytes, listed: list[Entry], trust_shell: Callable[[], Awaitable[bool]]
) -> list[Entry]:
    """`trust_shell` tells whether the shell sees, without delay, the same files as SFTP."""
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
    await in_batches(examine, [one for one in unlisted if paths.is_plain_name(one) and not is_disposable_name(one)])
    # A name that was just deleted is gone when the folder is read again. One whose data is lost is still there.
    if not_found and await trust_shell():
        still_there = (await listings.names_in(shell, folder) or set()).intersection(not_found)
        found += [_unreadable(name, NotFound(name)) for name in still_there]
    return found


def _unreadable(name: bytes, error: FileError) -> Unreadable:
    return Unreadable.named(name, f"Its folder holds it, but it cannot be examined. {error.reason} {_ADVICE}")


async def shell_shares_home(endpoint: Endpoint, shell: Shell) -> bool:
    """A chroot can give SFTP and the shell different files under one path."""
    try:
        home, name = await endpoint.resolve(b"~"), temporary_name(secrets.token_hex(4), b"probe")
        await endpoint.write_small(paths.join(home, name), b"")
    except FileError:
        return False
    seen = await listings.names_in(shell, home) or set()
    await discard(endpoint, paths.join(home, name))
    return name in seen

"""The endpoints that the tests in this folder run on. A new kind of endpoint is added here."""

import asyncio
import os

import pytest

from tests.rig.servers import Dropbear, Proftpd
from tests.rig.trees import MIB

SERVERS = {
    "openssh": {},
    "openssh, through ssh": {},
    "dropbear": {"kind": Dropbear},
    "proftpd": {"kind": Proftpd},
    "sftp only, one channel": {"sshd": "ForceCommand internal-sftp\nMaxSessions 1"},
    "no extensions": {"faults": {"no_extensions": True, "links_as_in_the_draft": True}},
}
MEMORY = {
    "memory": {"is_object_store": False, "part_size": MIB},
    "object store": {"is_object_store": True, "part_size": 2 * MIB},
}
STORES = ["s3"]
WEBDAV = ["apache", "wsgidav", "nextcloud"]  # the last is a mock

FILE_SYSTEMS = ["local", *SERVERS]
ON_FILE_SYSTEMS = pytest.mark.parametrize("kind", FILE_SYSTEMS)
# These have folders, links, times and modes, and rename.
ON_ALL_WITH_FOLDERS = pytest.mark.parametrize("kind", [*FILE_SYSTEMS, "memory", *STORES])
ON_ALL_WITH_RENAME = pytest.mark.parametrize("kind", [*FILE_SYSTEMS, "memory", *STORES, *WEBDAV])
ON_ALL = pytest.mark.parametrize("kind", [*FILE_SYSTEMS, *MEMORY, *STORES, *WEBDAV])


class Blocking:
    """Lets a test call an object's coroutines as plain functions, and give paths as `Path`."""

    def __init__(self, run, inner):
        self.run = run
        self.inner = inner

    def __getattr__(self, name):
        async def call(*arguments, **options):
            arguments = [os.fsencode(value) if isinstance(value, os.PathLike) else value for value in arguments]
            result = getattr(self.inner, name)(*arguments, **options)
            return await result if asyncio.iscoroutine(result) else result

        return lambda *arguments, **options: self.run(call(*arguments, **options))

    def ability(self, name):
        return Blocking(self.run, getattr(self.inner, name))

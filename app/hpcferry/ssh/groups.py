"""Asking the shell which groups the user is in."""

import re

from hpcferry.model.files.entries import Group
from hpcferry.model.text import shown
from hpcferry.ssh.shell import Shell


async def own_groups(shell: Shell) -> list[Group]:
    """Reads the output of `id`, which ends like "groups=100(users),2001(climate)". A group may lack its name."""
    _, _, listed = (await shell.run(b"id") or b"").partition(b" groups=")
    found = re.findall(rb"(?:^|,)([0-9]{1,10})(?:\(([^)]*)\))?", listed.partition(b" context=")[0])
    return [Group(shown(name or number), int(number)) for number, name in found if int(number) < 1 << 32]

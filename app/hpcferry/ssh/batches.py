"""Commands that deal with many files at once, or move data within a site. They need GNU tools.

bash reads a script from a pipe byte by byte, so long lists of paths are kept out of the scripts.
"""

import itertools
from collections.abc import Sequence

from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.ssh.shell import Shell, quote

_TAR = b"TAR_OPTIONS= tar"
_NAMES_AT_ONCE = 500


async def has_gnu_tools(shell: Shell) -> bool:
    return (await shell.run(b"tar --version; stat --version; xargs --version") or b"").count(b"(GNU ") == 3


async def archive_of(shell: Shell, files: Sequence[bytes]) -> bytes | None:
    """None also if any of them changed while it was read, which tar tells by its status."""
    words = [
        b"-C %s %s" % (quote(folder), b" ".join(quote(b"./" + name) for _, name in inside))
        for folder, inside in itertools.groupby(map(paths.split, files), key=lambda pair: pair[0])
    ]
    options = b"-cf - -b1 --format=gnu --no-recursion --no-unquote --hard-dereference"
    output = await shell.run(b"%s %s %s && echo whole" % (_TAR, options, b" ".join(words)))
    return output if output and output.endswith(b"whole\n") else None


async def unpack(shell: Shell, archive: bytes, digest: str, listing: bytes, *, checksums: bool) -> list[bytes]:
    """It overwrites nothing. Gives size, time and mode of each file that `listing` names, and then their digests."""
    each = b"xargs -0 <%s" % quote(listing)
    # tar has no checksum for long names, so a damaged archive could put files anywhere.
    script = b'case "$($hasher <%s)" in %s*) ;; *) false;; esac && ' % (quote(archive), digest.encode())
    script += b"%s -xpPkf %s --no-same-owner && %s stat -c '%%s %%Y %%a'" % (_TAR, quote(archive), each)
    if checksums:
        script += b" && %s $hasher" % each
    return (await shell.run(script) or b"").splitlines()


async def link_into_place(shell: Shell, links: bytes, listing: bytes, archive: bytes) -> list[bytes]:
    """`links` is an archive of hard links, none of which replaces anything. All temporary files are then removed.

    Gives "all", or else how many names each listed file had.
    """
    links, listing, archive = map(quote, (links, listing, archive))
    script = b"""%s -xPkf %s && echo all || xargs -0 <%s stat -c %%h
        xargs -0 <%s rm -f; rm -f %s %s %s""" % (_TAR, links, listing, listing, links, listing, archive)
    return (await shell.run(script) or b"").splitlines()


async def identities(shell: Shell, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
    """Device and inode."""
    found: list[bytes] = []
    for first in range(0, len(names), _NAMES_AT_ONCE):
        words = b" ".join(quote(b"./" + name) for name in names[first : first + _NAMES_AT_ONCE])
        found += (await shell.run(b"(cd %s && stat -c '%%d %%i' %s)" % (quote(folder), words)) or b"").splitlines()
    return found if len(found) == len(names) else None


async def copy_range(shell: Shell, old: bytes, new: bytes, part: Segment) -> bool:
    """Into a file that exists. Zeros become holes."""
    flags = b"iflag=skip_bytes,count_bytes,nofollow,nonblock oflag=seek_bytes conv=notrunc,nocreat,sparse"
    amounts = b"bs=%d skip=%d seek=%d count=%d" % (BLOCK, part.start, part.start, part.size)
    return await shell.run(b"dd if=%s of=%s %s %s && echo ok" % (quote(old), quote(new), amounts, flags)) == b"ok\n"

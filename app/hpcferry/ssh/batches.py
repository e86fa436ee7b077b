"""Commands that deal with many files at once, or move data within a site. They need GNU tools.

bash reads a script from a pipe byte by byte, so long lists of paths are kept out of the scripts.
"""

import hashlib
import itertools
from collections.abc import Sequence

from hpcferry.model.files import compression, paths
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.ssh.compressor import FIND_COMPRESSOR
from hpcferry.ssh.shell import MAX_OUTPUT, Shell, quote

_TAR = b"TAR_OPTIONS= tar"
_NAMES_AT_ONCE = 500


async def has_gnu_tools(shell: Shell) -> bool:
    return (await shell.run(b"tar --version; stat --version; xargs --version") or b"").count(b"(GNU ") == 3


async def archive_of(shell: Shell, files: Sequence[bytes], *, compressed: bool) -> bytes | None:
    """Returns a tar archive of the files, or None on failure.

    It is also a failure if a file changed while it was read. tar reports that in its exit status.
    """
    words = [
        b"-C %s %s" % (quote(folder), b" ".join(quote(b"./" + name) for _, name in inside))
        for folder, inside in itertools.groupby(map(paths.split, files), key=lambda pair: pair[0])
    ]
    options = b"-cf - -b1 --format=gnu --no-recursion --no-unquote --hard-dereference"
    script = b"%s %s %s && echo whole" % (_TAR, options, b" ".join(words))
    if not compressed:
        output = await shell.run(script)
    elif output := await shell.run(b'%s\n{ %s; } | nice "$compressor" -1 -c' % (FIND_COMPRESSOR, script)):
        try:
            output = compression.unpack(output, MAX_OUTPUT)
        except ValueError:
            return None
    return output if output and output.endswith(b"whole\n") else None


async def unpack(
    shell: Shell, archive: bytes, listing: bytes, links: bytes, drafts: Sequence[bytes], *, checksums: bool
) -> list[bytes]:
    """Unpacks an archive of the files `listing` and `links` and the drafts, without overwriting anything.

    Returns the digests of `listing` and `links`, and a line with the size, time and mode of each draft. With
    `checksums`, a line with the digest of each draft follows.
    """
    each = b"xargs -0 <%s" % quote(listing)
    # tar has no checksum for long names, so a damaged archive could put files anywhere.
    digest = hashlib.sha256(b"".join(name + b"\n" for name in (listing, links, *drafts))).hexdigest().encode()
    archive = quote(archive)
    script = b'case "$(%s -tPf %s --quoting-style=literal | $hasher)" in %s*) ;; *) false;; esac' % (
        _TAR,
        archive,
        digest,
    )
    script += b" && %s -xpPkf %s --no-same-owner && $hasher %s %s" % (_TAR, archive, quote(listing), quote(links))
    script += b" && %s stat -c '%%s %%Y %%a'" % each
    if checksums:
        script += b" && %s $hasher" % each
    return (await shell.run(script) or b"").splitlines()


async def link_into_place(shell: Shell, links: bytes, listing: bytes, archive: bytes) -> list[bytes]:
    """Gives files their final names by unpacking `links`, and then removes all temporary files.

    `links` is an archive of hard links. No link replaces an existing file. Returns the single line "all" if every link
    was made. Otherwise, returns the link count that each listed file had.
    """
    links, listing, archive = map(quote, (links, listing, archive))
    script = b"""%s -xPkf %s && echo all || xargs -0 <%s stat -c %%h
        xargs -0 <%s rm -f; rm -f %s %s %s""" % (_TAR, links, listing, listing, links, listing, archive)
    return (await shell.run(script) or b"").splitlines()


async def identities(shell: Shell, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
    """Returns the device and inode number of each name in the folder, or None if any is missing."""
    found: list[bytes] = []
    for first in range(0, len(names), _NAMES_AT_ONCE):
        words = b" ".join(quote(b"./" + name) for name in names[first : first + _NAMES_AT_ONCE])
        found += (await shell.run(b"(cd %s && stat -c '%%d %%i' %s)" % (quote(folder), words)) or b"").splitlines()
    return found if len(found) == len(names) else None


async def copy_range(shell: Shell, old: bytes, new: bytes, part: Segment) -> bool:
    """Copies a byte range of `old` into the existing file `new`. Blocks of zeros become holes."""
    flags = b"iflag=skip_bytes,count_bytes,nofollow,nonblock oflag=seek_bytes conv=notrunc,nocreat,sparse"
    amounts = b"bs=%d skip=%d seek=%d count=%d" % (BLOCK, part.start, part.start, part.size)
    return await shell.run(b"dd if=%s of=%s %s %s && echo ok" % (quote(old), quote(new), amounts, flags)) == b"ok\n"

"""Asking the shell which names a folder holds. OpenSSH's SFTP server does not list a name that it cannot examine."""

from hpcferry.ssh.shell import Shell, quote

_MOST_BYTES = 3 << 20  # in one answer, which is within what a shell may print
_MOST_BYTES_IN_ALL = 600 << 20
_ALL_NAMES = (b"*", b".[!.]*", b"..?*")


async def count_names(shell: Shell, folder: bytes) -> int | None:
    """Patterns only read the folder, so they start no program and examine no file."""
    # A pattern that matches nothing stands for itself.
    script = b"d=%s/ n=0; for p in '*' '.[!.]*' '..?*'; do set -- \"$d\"$p; " % quote(folder)
    script += b'[ "$#$1" = "1$d$p" ] || n=$((n + $#)); done; echo $n'
    answer = (await shell.run(script) or b"").strip()
    return int(answer) if answer.isdigit() and len(answer) < 12 else None


async def names_in(shell: Shell, folder: bytes) -> set[bytes] | None:
    """A name that is one of the patterns may be missing. A huge folder takes several answers."""
    text = b""
    while True:
        piece = await shell.run(
            b"(cd %s && printf '%%s/' %s) | tail -c +%d | head -c %d"
            % (quote(folder), b" ".join(_ALL_NAMES), len(text) + 1, _MOST_BYTES)
        )
        if piece is None or len(text) > _MOST_BYTES_IN_ALL:
            return None
        text += piece
        if len(piece) < _MOST_BYTES:
            return set(text.split(b"/")[:-1]) - set(_ALL_NAMES)

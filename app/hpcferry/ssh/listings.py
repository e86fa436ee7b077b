"""Asking the shell which names a folder holds. OpenSSH's SFTP server does not list a name that it cannot examine."""

from hpcferry.ssh.shell import Shell, quote

_MAX_REPLY_BYTES = 3 << 20  # below the output limit of `Shell`
_MAX_TOTAL_BYTES = 600 << 20
_ALL_NAMES = (b"*", b".[!.]*", b"..?*")


async def count_names(shell: Shell, folder: bytes) -> int | None:
    """Counts the names in a folder.

    It uses shell patterns, which only read the folder. They start no program and examine no file.
    """
    # The shell leaves a pattern unchanged if it matches nothing.
    script = b"d=%s/ n=0; for p in '*' '.[!.]*' '..?*'; do set -- \"$d\"$p; " % quote(folder)
    script += b'[ "$#$1" = "1$d$p" ] || n=$((n + $#)); done; echo $n'
    answer = (await shell.run(script) or b"").strip()
    return int(answer) if answer.isdigit() and len(answer) < 12 else None


async def names_in(shell: Shell, folder: bytes) -> set[bytes] | None:
    """Returns the names in a folder, or None on failure.

    A file whose name equals one of the patterns may be missing. A very large folder is read with several commands.
    """
    text = b""
    while True:
        piece = await shell.run(
            b"(cd %s && printf '%%s/' %s) | tail -c +%d | head -c %d"
            % (quote(folder), b" ".join(_ALL_NAMES), len(text) + 1, _MAX_REPLY_BYTES)
        )
        if piece is None or len(text) > _MAX_TOTAL_BYTES:
            return None
        text += piece
        if len(piece) < _MAX_REPLY_BYTES:
            return set(text.split(b"/")[:-1]) - set(_ALL_NAMES)

"""Making a key pair to register at a center."""

import itertools
import os
import re
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hpcferry.model.errors import Refused
from hpcferry.model.sites.ssh import NewKey
from hpcferry.model.text import shown
from hpcferry.ssh import config_file


def make_key(site: str, passphrase: str, folder: Path | None) -> NewKey:
    """Creates an Ed25519 key pair under an unused file name, by default in `~/.ssh`. This call blocks."""
    key = Ed25519PrivateKey.generate()
    label = re.sub(r"[^A-Za-z0-9-]+", "_", site)[:50]
    secret = passphrase.encode("utf-8", "surrogateescape")
    encryption = serialization.BestAvailableEncryption(secret) if secret else serialization.NoEncryption()
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, encryption)
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    line = f"{public.decode()} hpcferry-{label}"
    folder = (folder or config_file.ssh_home() / ".ssh").absolute()
    suffixes = (f"_{number}" if number > 1 else "" for number in itertools.count(1))
    names = (folder / f"id_ed25519_{label}{suffix}" for suffix in suffixes)
    file = next(name for name in names if not any(os.path.lexists(f"{name}{end}") for end in ("", ".pub")))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content, mode in ((file, private, 0o600), (Path(f"{file}.pub"), f"{line}\n".encode(), 0o644)):
            path.touch(mode, exist_ok=False)
            path.write_bytes(content)
    except OSError as error:
        raise Refused(
            f"The key cannot be saved in {shown(str(folder))}: {error.strerror}.", "Make that folder writable."
        ) from error
    return NewKey(str(file), line)

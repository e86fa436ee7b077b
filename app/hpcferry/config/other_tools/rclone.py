"""Reads the remotes of rclone."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from hpcferry.config.foreign_files import ini_sections, problem_in, read_text
from hpcferry.config.other_tools.remotes import (
    TEMPORARY_KEYS,
    amazon_url,
    not_taken_over,
    remote_from,
    store_from,
    switch_in,
    unsupported,
)
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.remotes import Remote, Tool
from hpcferry.model.text import shown

# Every rclone obscures passwords with this published key. It hides them only from a glance at the file.
_OBSCURING_KEY = bytes.fromhex("9c935b48730a554d6bfd7c63c886a92bd390198eb8128afbf4de162b8b95f638")
_NONCE_BYTES = 16
_REASONS_FOR_STORES = {
    "session_token": TEMPORARY_KEYS,
    "role_arn": "It uses an AWS role, which HPC Ferry does not support.",
    **dict.fromkeys(
        ("sse_customer_key", "sse_customer_key_base64"),
        "Its objects are encrypted with a key of your own, which HPC Ferry cannot send.",
    ),
}
_REASONS_FOR_TYPES = {
    "": "It has no type.",
    "sftp": "It is an SSH host. Add it as a site of the type SSH, or to your SSH config.",
    "crypt": "It encrypts the files of another remote. Only rclone can read those.",
}


def usual_file() -> Path:
    if chosen := os.environ.get("RCLONE_CONFIG"):
        return Path(chosen).expanduser()
    folders = [Path(folder) for name in ("APPDATA", "XDG_CONFIG_HOME") if (folder := os.environ.get(name))]
    files = [folder / "rclone" / "rclone.conf" for folder in (*folders, Path.home() / ".config")]
    return next(filter(os.path.exists, files), Path.home() / ".rclone.conf")


def read(path: Path) -> list[Remote]:
    text = read_text(path)
    if any(line.startswith("RCLONE_ENCRYPT_V") for line in text.splitlines()):
        raise problem_in(
            path,
            "It is encrypted, and only rclone can read it.",
            "Run “rclone config show” and add the sites by hand. On Linux and macOS you can instead run: "
            "rclone config show | hpcferry sites import --from rclone --file /dev/stdin --all",
        )
    return [_remote(name, values) for name, values in ini_sections(path, text).items()]


def _remote(name: str, values: Mapping[str, str]) -> Remote:
    kind = values.get("type", "").lower()
    try:
        if kind == "s3":
            return _store(name, values)
        if kind == "webdav":
            return _webdav_server(name, values)
    except BadInput as error:
        return unsupported(Tool.RCLONE, name, str(error))
    reason = f"Its type is “{shown(kind[:50])}”. Only s3 and webdav can be imported."
    return unsupported(Tool.RCLONE, name, _REASONS_FOR_TYPES.get(kind, reason))


def _store(name: str, values: Mapping[str, str]) -> Remote:
    for key, reason in _REASONS_FOR_STORES.items():
        if values.get(key):
            return unsupported(Tool.RCLONE, name, reason)
    region, access_key = values.get("region", ""), values.get("access_key_id", "")
    is_amazon = values.get("provider", "").lower() == "aws"
    if not (url := values.get("endpoint") or (amazon_url(region) if is_amazon else "")):
        return unsupported(Tool.RCLONE, name, "It has no endpoint, so the address of its store is unknown.")
    settings = {
        "url": url,
        "region": region,
        "access_key": access_key,
        "bucket_in_host": not switch_in(values, "force_path_style", default=True),
    }
    unused = ("acl", "storage_class", "server_side_encryption", "sse_kms_key_id", "shared_credentials_file")
    remarks = not_taken_over(values, unused)
    if not access_key and not switch_in(values, "env_auth"):
        settings["anonymous"] = True
    elif not access_key and values.get("profile"):
        settings["profile"] = values["profile"]
    elif not access_key:
        remarks.append("Its keys come from AWS_ACCESS_KEY_ID or AWS_PROFILE, or you are asked for them.")
    return store_from(Tool.RCLONE, name, settings, values.get("secret_access_key", ""), remarks)


def _webdav_server(name: str, values: Mapping[str, str]) -> Remote:
    if values.get("vendor", "").lower().startswith("sharepoint"):
        return unsupported(Tool.RCLONE, name, "It uses a login of SharePoint, which HPC Ferry does not have.")
    if values.get("unix_socket"):
        return unsupported(Tool.RCLONE, name, "It is reached through a Unix socket, which HPC Ferry cannot use.")
    settings = {"type": "webdav", "url": values.get("url", "")}
    remarks = not_taken_over(values, ["headers"])
    secret = ""
    if values.get("user") or values.get("pass"):  # rclone, too, prefers these to a token
        settings["user"] = values.get("user", "")
        if password := _revealed(values.get("pass", "")):
            secret = password if settings["user"] else f"\n{password}"
    elif command := values.get("bearer_token_command"):
        settings |= {"login": "token", "secret_command": command}
        remarks.append("Each login runs its bearer_token_command on this computer.")
    elif secret := values.get("bearer_token", ""):
        settings["login"] = "token"
    return remote_from(Tool.RCLONE, name, settings, secret, remarks)


def _revealed(obscured: str) -> str:
    if not obscured:
        return ""
    try:
        data = base64.b64decode(obscured + "=" * (-len(obscured) % 4), b"-_", validate=True)
        decryptor = Cipher(algorithms.AES(_OBSCURING_KEY), modes.CTR(data[:_NONCE_BYTES])).decryptor()
        if (password := decryptor.update(data[_NONCE_BYTES:]).decode()).isprintable():
            return password
    except ValueError:
        pass
    raise BadInput("Its password is not in the form that rclone writes.", "Set it again with “rclone config”.")

"""Reads the settings of s3cmd, which describe one store."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from hpcferry.config.foreign_files import ini_sections, read_text
from hpcferry.config.other_tools.remotes import TEMPORARY_KEYS, store_from, switch_in, unsupported
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.remotes import Remote, Tool

_NAME = "default"


def usual_file() -> Path:
    if chosen := os.environ.get("S3CMD_CONFIG"):
        return Path(chosen).expanduser()
    if sys.platform == "win32" and (folder := os.environ.get("APPDATA")):
        return Path(folder, "s3cmd.ini")
    return Path.home() / ".s3cfg"


def read(path: Path) -> list[Remote]:
    text = read_text(path)
    # s3cmd needs no line that begins a section, and some centers' examples have none.
    has_section = any(line.lstrip().startswith("[") for line in text.splitlines())
    sections = ini_sections(path, text if has_section else f"[{_NAME}]\n{text}")
    values = {key: value for section in sections.values() for key, value in section.items()}
    try:
        return [_store(values)] if values else []
    except BadInput as error:
        return [unsupported(Tool.S3CMD, _NAME, str(error))]


def _store(values: Mapping[str, str]) -> Remote:
    if values.get("access_token"):
        return unsupported(Tool.S3CMD, _NAME, TEMPORARY_KEYS)
    if switch_in(values, "encrypt"):
        return unsupported(Tool.S3CMD, _NAME, "It encrypts files with GPG, which HPC Ferry cannot do.")
    if not (host_base := values.get("host_base")):
        return unsupported(Tool.S3CMD, _NAME, "It has no host_base, so the address of its store is unknown.")
    scheme, _, host = host_base.rpartition("://")
    scheme = scheme or ("https" if switch_in(values, "use_https", default=True) else "http")
    region = values.get("bucket_location", "")
    access_key, secret_key = values.get("access_key", ""), values.get("secret_key", "")
    remarks = []
    if access_key.startswith("$") or secret_key.startswith("$"):
        access_key = secret_key = ""
        remarks.append("Its keys are in environment variables, so they are not imported.")
    if scheme == "https" and not switch_in(values, "check_ssl_certificate", default=True):
        remarks.append("HPC Ferry always checks the store's certificate, so the site may need a CA file.")
    settings = {
        "url": f"{scheme}://{host}",
        "access_key": access_key,
        "region": {"US": "", "EU": "eu-west-1"}.get(region.upper(), region),  # Amazon's oldest names for regions
        "ca_file": values.get("ca_certs_file", ""),
        "bucket_in_host": values.get("host_bucket", "").rpartition("://")[2] == f"%(bucket)s.{host}",
    }
    return store_from(Tool.S3CMD, _NAME, settings, secret_key, remarks)

"""Reads the profiles in the user's AWS settings. The AWS library is not used for that, as it also asks the network."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from hpcferry.config.foreign_files import Sections, ini_sections, read_text


@dataclass(frozen=True)
class AwsProfile:
    access_key: str
    secret_key: str = field(repr=False)
    session_token: str = field(repr=False)
    region: str
    url: str
    ca_file: str
    bucket_in_host: bool


def read_profiles() -> dict[str, AwsProfile]:
    """Returns the profiles by name. Raises `BadInput` if a file cannot be read. It blocks."""
    config = _sections("AWS_CONFIG_FILE", "config")
    credentials = _sections("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    settings = {
        section.removeprefix("profile ").strip(" \"'"): values
        for section, values in config.items()
        if section == "default" or section.startswith("profile ")
    }
    profiles = {}
    for name in {**settings, **credentials}:
        values = settings.get(name, {}) | credentials.get(name, {})
        service = config.get(f"services {values.get('services')}", {})
        for_s3 = _indented(values.get("s3", "")) | _indented(service.get("s3", ""))
        profiles[name] = AwsProfile(
            access_key=values.get("aws_access_key_id", ""),
            secret_key=values.get("aws_secret_access_key", ""),
            session_token=values.get("aws_session_token", ""),
            region=values.get("region", ""),
            url=for_s3.get("endpoint_url") or values.get("endpoint_url", ""),
            ca_file=values.get("ca_bundle", ""),
            bucket_in_host=for_s3.get("addressing_style") == "virtual",
        )
    return profiles


def _sections(variable: str, usual_name: str) -> Sections:
    path = Path(os.environ.get(variable) or Path.home() / ".aws" / usual_name).expanduser()
    return ini_sections(path, read_text(path), nested=True)


def _indented(block: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in block.splitlines())
    return {key.strip().lower(): value.strip().strip("\"'") for key, _, value in pairs}

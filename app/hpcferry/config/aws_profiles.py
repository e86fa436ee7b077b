"""Reads the profiles in the user's AWS settings. The AWS library is not used for that, as it also asks the network."""

import configparser
import os
from dataclasses import dataclass, field
from pathlib import Path

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown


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


def _sections(variable: str, usual_name: str) -> dict[str, dict[str, str]]:
    path = Path(os.environ.get(variable) or Path.home() / ".aws" / usual_name).expanduser()
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):  # the error's own text would quote a line, which may hold a secret
        raise BadInput(
            f"{shown(str(path))} is not a file of AWS settings in UTF-8.",
            "Check that each line is either [name] or key = value.",
        ) from None
    return {section.strip(): dict(parser[section]) for section in parser.sections()}


def _indented(block: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in block.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}

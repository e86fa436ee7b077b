"""What every package says about HPC Ferry."""

import platform
import tomllib
from pathlib import Path

INSTALLERS = Path(__file__).resolve().parents[1]
ROOT = INSTALLERS.parent

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

NAME = "HPC Ferry"
IDENTIFIER = "org.hpcferry.hpcferry"
AUTHORS = "The HPC Ferry contributors"
VERSION: str = _PROJECT["version"]
PROCESSOR = platform.machine().lower().replace("amd64", "x86_64")
ICON = ROOT / "resources/icons/hpcferry.svg"

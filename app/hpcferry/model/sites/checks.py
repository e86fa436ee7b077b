"""The steps of a connection test, and the result of each step."""

import enum
from dataclasses import dataclass


class Step(enum.Enum):
    NAME = "name"
    PORT = "port"
    JUMP = "jump hosts"
    HOST_KEY = "host key"
    LOGIN = "login"
    SFTP = "SFTP"
    SHELL = "shell"
    ENCRYPTION = "encryption"
    LISTING = "listing"

    @property
    def title(self) -> str:
        return self.value[0].upper() + self.value[1:]


class CheckResult(enum.Enum):
    OK = "ok"
    LIMITED = "limited"  # transfers work, but more slowly
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    step: Step
    verdict: CheckResult
    text: str
    advice: str = ""

"""What the rig does differently on Windows."""

from pathlib import Path

from tests.rig.center import Centers
from tests.rig.systems import require_unix


class NoCenters(Centers):
    """An SSH config without hosts. A test that starts a center is skipped."""

    def __init__(self, top):
        self.top = top
        self.ssh_config = top / "ssh_config"
        self.ssh_config.touch()

    def start(self, name, **options):
        require_unix("an sshd that the tests can start")

    def configure(self, first, **options):
        self.ssh_config.write_text(first)

    def close(self):
        """There is nothing to stop."""


def keep_from_users_files(monkeypatch, user):
    for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(user))
    monkeypatch.setenv("SSH_AUTH_SOCK", r"\\.\pipe\hpcferry-tests-have-no-agent")
    monkeypatch.setattr(Path, "symlink_to", lambda *_, **__: require_unix("links for ordinary users"))

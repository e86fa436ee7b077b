"""The files that a center needs to carry out a direct transfer. All run in the job's private work folder."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.ssh.config_syntax import quoted
from hpcferry.ssh.shell import quote

PARTIAL_FOLDER = b".~tmp~"  # where --delay-updates keeps partly received files
_LONGEST_SFTP_LINE = 2000  # older sftp cuts its lines at 2,048 bytes

_COMMON = """IgnoreUnknown UpdateHostKeys,KnownHostsCommand,RemoteCommand
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
NoHostAuthenticationForLocalhost no
CheckHostIP no
VerifyHostKeyDNS no
UpdateHostKeys no
KnownHostsCommand none
RemoteCommand none
BatchMode yes
ForwardAgent no
ForwardX11 no
ClearAllForwardings yes
RequestTTY no
ControlMaster no
ConnectTimeout 10
ServerAliveInterval 30
ServerAliveCountMax 10
"""

# A lane is one of the parallel transfer processes. Ending the shared logins ends every lane. The file `stop` can be
# created from any login node.
RUNNER = b"""lane() { sh "lane-$1" >"out-$1" 2>"errors-$1"; echo $? >"status-$1"; }
log_out() { for s in "$socket"*; do ssh -F config -S "$s" -O exit other; done; }
unset SSH_AUTH_SOCK
{
  for n in "$@"; do lane "$n" & done
  wait
  # A server that grants few sessions has turned some away.
  for n in "$@"; do
    if grep -q 'Session open refused' "errors-$n" && ! grep -q ' hpcferry [0-9]' "log-$n"; then lane "$n"; fi
  done
} &
lanes=$! tick=0
while kill -0 $lanes; do
  [ $((tick % 25)) != 0 ] || { date +%s >beat.new && mv beat.new beat; }
  if [ -e stop ] || [ ! -e runner ]; then log_out; fi
  tick=$((tick + 1))
  sleep 0.2 || sleep 1
done
log_out
rmdir "${socket%/*}"
[ ! -e stop ] || sleep 1
: >ended
"""

SLURM_TASK = b"""#!/bin/sh
unset SSH_AUTH_SOCK
n=$SLURM_ARRAY_TASK_ID
# A server turns some logins away if many tasks begin at once.
for pause in 0 2 10; do
  sleep $pause
  sh "lane-$n" >"out-$n" 2>"errors-$n"
  status=$?
  [ $status != 0 ] && grep -q 'exchange_identification' "errors-$n" || break
done
echo $status >"status-$n"
exit $status
"""

# rsync's exit statuses 23 and 24 mean "some files failed". The remaining batches can still run.
_LANE_START = b"""LC_ALL=C TZ=UTC0; export LC_ALL TZ
unset RSYNC_OLD_ARGS RSYNC_RSH; RSYNC_PROTECT_ARGS=0; export RSYNC_PROTECT_ARGS
worst=0
check() { case $1 in 0) ;; 23 | 24) worst=$1 ;; *) exit "$1" ;; esac; }
"""


@dataclass(frozen=True)
class Peer:
    """The other side, as the starting center reaches it."""

    hostname: str
    port: int
    user: str
    key_alias: str
    suffix: bytes = b""  # distinguishes the files and sockets of a second peer
    environment: tuple[tuple[str, str], ...] = ()  # the variables that the user's SSH config sends to this peer

    @property
    def config_name(self) -> bytes:
        return b"config" + self.suffix

    @property
    def known_hosts_name(self) -> bytes:
        return b"known_hosts" + self.suffix

    @property
    def name(self) -> bytes:
        return (f"[{self.hostname}]" if ":" in self.hostname else self.hostname).encode()

    def config(self, own_settings: bytes | None) -> bytes:
        """Returns the SSH config with which the starting center logs in to this peer.

        If `own_settings` is the path of the center's own SSH config, the center logs in with its own credentials.
        Otherwise, only the forwarded agent is used.
        """
        hostname = self.hostname.replace("%", "%%")
        lines = f'HostName "{hostname}"\nPort {self.port}\nUser "{self.user}"\nHostKeyAlias "{self.key_alias}"\n'
        if settings := [quoted(f"{name}={value}") for name, value in self.environment]:  # this needs OpenSSH 7.8
            lines += f"SetEnv {' '.join(settings)}\n"
        lines += f"{_COMMON}ControlPath none\nUserKnownHostsFile {self.known_hosts_name.decode()}\n"
        start = lines.encode("utf-8", "surrogateescape")
        if own_settings:
            return start + b'Include "%s" /etc/ssh/ssh_config\n' % own_settings
        return start + b"PreferredAuthentications publickey\nIdentityFile no-key\n"


def ssh_options(peer: Peer, socket: bytes) -> bytes:
    """If a shared login is gone, ssh would try to log in again. `ProxyCommand=false` prevents that."""
    return b"-F " + peer.config_name + (b" -o ControlPath=%s -o ProxyCommand=false" % socket if socket else b"")


def ssh_to(peer: Peer, socket: bytes) -> bytes:
    """Returns the beginning of a line that runs a command at the peer."""
    return b"ssh %s -- %s" % (ssh_options(peer, socket), quote(peer.hostname.encode()))


@dataclass(frozen=True)
class Batch:
    """One run of rsync.

    If `names` is empty, `source` and `target` are the paths of a single file. Otherwise they are folders, and the names
    are relative to both.
    """

    number: int
    source: bytes
    target: bytes
    names: Sequence[bytes]
    replaces: bool
    resumable: bool


@dataclass(frozen=True)
class SftpUnit:
    """One file that sftp is to transfer."""

    source: bytes
    draft: bytes
    target: bytes
    size: int
    held: int  # number of bytes that the draft already contains


def backslashed(word: bytes) -> bytes:
    """Escapes a word with backslashes, which sh, csh, sftp and rrsync all understand.

    A line break cannot be escaped in this way.
    """
    return re.sub(rb"([^\w./\x80-\xff-])", rb"\\\1", word)


def sftp_can_name(source: bytes, target: bytes) -> bool:
    longest = max(len(backslashed(source + target)) + 60, len(_escaped(target)) + 60)
    return not re.search(rb"[\r\n]", source + target) and longest < _LONGEST_SFTP_LINE


def _escaped(name: bytes) -> bytes:
    """Escapes a name in the way that rsync does in its log."""
    return re.sub(rb"[^!-\[\]-~]", lambda found: b"\\#%03o" % found[0][0], name)


@dataclass(frozen=True)
class Lanes:
    peer: Peer
    pushes: bool
    sockets: Sequence[bytes]  # the control sockets of the shared logins; without any, each lane logs in separately
    rsync_quotes: bool  # since 3.2.4, rsync quotes a remote path for the shell, except for its wildcards
    confined_to: bytes  # the folder that rrsync presents as the root, or empty without rrsync
    old_suffix: bytes
    limit: float = 0  # for each lane, in bytes a second
    follows_links: bool = False

    def ssh_options(self, lane: int = 0) -> bytes:
        return ssh_options(self.peer, self.sockets[lane % len(self.sockets)] if self.sockets else b"")

    def remote(self, path: bytes) -> bytes:
        if self.confined_to:
            path = b"./" + path.removeprefix(self.confined_to).lstrip(b"/")
        escaped = re.sub(rb"([*?\[\]])", rb"\\\1", path) if self.rsync_quotes else backslashed(path)
        return quote(self.peer.name + b":" + escaped)

    def rsync(self, lane: int, batches: Sequence[Batch]) -> dict[bytes, bytes]:
        files: dict[bytes, bytes] = {}
        script = _LANE_START
        for batch in batches:
            words = [
                b"rsync -e 'ssh %s' --perms --times --chmod=Fug-s,Fo-t --sparse --progress" % self.ssh_options(lane),
                b"--hard-links",
                b"--log-file=log-%d" % lane,
                b"--log-file-format='hpcferry %d %%b %%l %%M %%n'" % batch.number,
                # A replaced file is kept until the new file is verified. rsync checks whether a name exists long
                # before it writes, so even a batch that should replace nothing may replace a file.
                b"--backup --suffix=" + self.old_suffix,
                b"--ignore-times" if batch.replaces else b"--ignore-existing",
            ]
            if self.follows_links:
                words.append(b"--copy-links")
            if self.limit:
                words.append(b"--bwlimit=%d" % math.ceil(self.limit / 1024))
            if batch.resumable:  # behind rrsync 3.5, --partial-dir keeps nothing
                words.append(b"--delay-updates")
            source, target = batch.source, batch.target
            if batch.names:
                name = b"list-%d-%d" % (lane, len(files))
                # Without the "./", rsync would read a name such as "#x" as a comment.
                files[name] = b"".join(b"./" + path + b"\0" for path in batch.names)
                words.append(b"--from0 --files-from=%s --no-implied-dirs --no-dirs" % name)
                source, target = source.rstrip(b"/") + b"/", target.rstrip(b"/") + b"/"
            words += (quote(source), self.remote(target)) if self.pushes else (self.remote(source), quote(target))
            script += b" ".join(words) + b"; check $?\n"
        return files | {b"lane-%d" % lane: script + b"exit $worst\n"}

    def sftp(self, lane: int, parcels: Sequence[SftpUnit]) -> dict[bytes, bytes]:
        """Returns the files that one lane needs to run sftp, as a map from name to content.

        sftp prints each line of its list when it reaches that line, so the comment lines produce a log like rsync's.
        """
        lines = [
            b"-%s -p%s %s %s\n# hpcferry 0 %d %d - %s\n"
            % (
                b"put" if self.pushes else b"get",
                b"a" if file.held else b"",
                backslashed(file.source),
                backslashed(file.draft),
                file.size - file.held,
                file.size,
                _escaped(file.target),
            )
            for file in parcels
        ]
        options = self.ssh_options(lane) + (b" -l %d" % math.ceil(self.limit * 8 / 1024) if self.limit else b"")
        command = b"sftp %s -b list-%d %s >log-%d\n" % (options, lane, quote(self.peer.name), lane)
        return {b"list-%d" % lane: b"".join(lines), b"lane-%d" % lane: _LANE_START + command}

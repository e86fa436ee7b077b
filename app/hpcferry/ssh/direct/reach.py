"""Commands that test whether a center reaches another site. They use no key, and leave nothing at the center."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hpcferry.ssh.direct.scripts import Peer
from hpcferry.ssh.direct.starter import run_script
from hpcferry.ssh.shell import Shell, quote

_SECONDS = 10  # the job's checksums wait for the same shell meanwhile
# The center removes the folder by itself, so it also goes if this computer crashes or loses the network.
_IN_TEMPORARY_FOLDER = b"""umask 077; folder=$(mktemp -d) || exit
trap 'cd /; rm -rf "$folder"' EXIT; trap exit HUP INT PIPE TERM
cd "$folder" || exit
"""


@dataclass(frozen=True)
class SshReply:
    output: bytes
    seconds: float | None  # by the center's own clock, because this computer's line is busy


async def _run_with_files(shell: Shell, files: Mapping[bytes, bytes], command: bytes) -> bytes:
    writing = b"".join(b"printf %%s %s >%s || exit\n" % (quote(text), quote(name)) for name, text in files.items())
    return await run_script(shell, _IN_TEMPORARY_FOLDER + writing + command)


async def try_ssh(shell: Shell, peer: Peer, known_hosts: bytes) -> SshReply:
    """Connects to the peer until it has proven its host key and has listed its login methods."""
    files = {peer.config_name: peer.config(None), peer.known_hosts_name: known_hosts}
    options = b"-n -F %s -o ConnectTimeout=%d -o PreferredAuthentications=none" % (peer.config_name, _SECONDS)
    command = b"""unset SSH_AUTH_SOCK; began=$(date +%%s%%N)
$(command -v timeout >/dev/null && echo timeout %d) ssh %s -- %s true >reply 2>&1
echo "$began $(date +%%s%%N)"; tail -c 4000 reply""" % (2 * _SECONDS, options, quote(peer.hostname.encode()))
    times, _, output = (await _run_with_files(shell, files, command)).partition(b"\n")
    found = re.fullmatch(rb"(\d{19}) (\d{19})", times)  # only GNU date knows nanoseconds
    return SshReply(output.replace(b"\r", b""), (int(found[2]) - int(found[1])) / 1e9 if found else None)


async def answers_curl(shell: Shell, url: str, certificates: bytes) -> bool:
    """Returns whether a web server answers at `url`. Any answer will do, even a refusal."""
    files = {b"ca.pem": certificates} if certificates else {}
    options = b"-q --silent --globoff --head --max-time %d -o /dev/null" % _SECONDS
    command = b"curl %s %s --url %s && echo answered" % (
        options,
        b"--cacert ca.pem" if files else b"",
        quote(url.encode()),
    )
    return await _run_with_files(shell, files, command) == b"answered\n"

"""The commands for the center that starts a direct transfer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.scripts import Lanes, Peer, backslashed, ssh_to
from hpcferry.ssh.shell import Shell, quote

_SILENT_SECONDS = 120  # the runner script updates its heartbeat file every few seconds
_SLURM_JOB = b"$(sed 's/;/ -M /' slurm)"  # sbatch names the cluster if it is not the local one
_LOG_CHUNK_BYTES = 1 << 20
_ENDED_IN_SLURM = re.compile(rb"COMPLETED|FAILED|CANCELLED|TIMEOUT|NODE_FAIL|OUT_OF_MEMORY|BOOT_FAIL|DEADLINE")


class ShellGone(Exception):
    pass


@dataclass(frozen=True)
class InstalledTools:
    home: bytes
    programs: frozenset[str]
    rsync_quotes: bool


@dataclass(frozen=True)
class Attempt:
    worked: bool
    output: bytes


@dataclass
class TransferState:
    """The state of a transfer at one moment."""

    running: bool
    slurm_job: str = ""
    statuses: dict[int, int] = field(default_factory=dict)  # exit statuses of the lanes that have ended
    log_sizes: dict[int, int] = field(default_factory=dict)
    under_way: int = 0
    in_reach: bool = True  # whether the transfer's work folder could be reached


async def run_script(shell: Shell, script: bytes) -> bytes:
    if (output := await shell.run(b"( %s\n)" % script)) is None:
        raise ShellGone
    return output


async def installed_tools(shell: Shell) -> InstalledTools:
    output = await run_script(
        shell,
        b"""for p in ssh rsync sftp sbatch curl awk; do command -v $p >/dev/null && printf '%s ' $p; done
rsync --help | grep -q -e --old-args && printf quotes
echo; cd && pwd -P""",
    )
    words, _, home = output.partition(b"\n")
    programs = frozenset(words.decode(errors="replace").split())
    return InstalledTools(home.removesuffix(b"\n"), programs, "quotes" in programs)


class WorkFolder:
    """The folder at the center that holds a transfer's scripts and logs.

    It is inside the home folder, which all login and compute nodes can see. Every method may raise `ShellGone`.
    """

    def __init__(self, shell: Shell, path: bytes, socket: bytes) -> None:
        self._shell = shell
        self.path = path
        self._socket = socket

    async def _run(self, script: bytes) -> bytes:
        return await run_script(self._shell, b"cd %s || exit\n%s" % (quote(self.path), script))

    async def _attempt(self, command: bytes) -> Attempt:
        return _attempt_in(await self._run(b"{ %s\n} >attempt 2>&1; echo $?; tail -c 4000 attempt" % command))

    async def make(self) -> bool:
        return await run_script(self._shell, b"mkdir -p -m 700 %s && echo made" % quote(self.path)) == b"made\n"

    async def remove(self) -> None:
        script = b""
        if self._socket:
            log_out = b'for s in %s*; do [ ! -S "$s" ] || ssh -F /dev/null -S "$s" -O exit other; done' % self._socket
            script += b"%s; rm -rf %s\n" % (log_out, quote(self._socket.rpartition(b"/")[0]))
        # A write that was cancelled can still arrive while the folder is being emptied.
        script += b"rm -rf %s || { sleep 1; rm -rf %s; }" % (quote(self.path), quote(self.path))
        await run_script(self._shell, script)

    async def write(self, texts: Mapping[bytes, bytes]) -> Attempt:
        """Writes private files, by their names. No text may contain a zero byte."""
        steps = [b"printf %%s %s >%s" % (quote(text), quote(name)) for name, text in texts.items()]
        output = await self._run(b" &&\n".join([b"umask 077", *steps, b"echo written"]))
        return Attempt(output == b"written\n", b"")

    async def probe_peer(self, peer: Peer) -> Attempt:
        """Tests the connection to the peer, without using any user key.

        The test ends after the host key is checked and the server has listed its login methods.
        """
        return await self._attempt(
            b"ssh -F %s -o PreferredAuthentications=none -- %s true" % (peer.config_name, _host(peer))
        )

    async def has_agent(self) -> bool:
        return await self._run(b'test -S "$SSH_AUTH_SOCK" && echo yes') == b"yes\n"

    async def log_in(self, peer: Peer, sockets: Sequence[bytes]) -> list[Attempt]:
        """Logs in to the peer once for each socket, all at the same time.

        A login stays open for the lanes to share, and ends by itself if no lane uses it.
        """
        login = b"$(command -v setsid) nohup ssh -F %s -v -M -S %s -o ControlPersist=120 -f -N -- %s"
        lines = [
            b"[ -O %(folder)s ] || mkdir -m 700 %(folder)s || exit" % {b"folder": self._socket.rpartition(b"/")[0]}
        ]
        outputs = [b"login%s-%d" % (peer.suffix, number) for number in range(len(sockets))]
        for socket, output in zip(sockets, outputs, strict=True):
            command = login % (peer.config_name, socket, _host(peer))
            lines.append(b"{ %s >%s 2>&1; echo $? >%s.status; } &" % (command, output, output))
        lines.append(b"wait")
        lines += [
            b"printf '\\0'; cat %s.status; tail -c 4000 %s | tr -d '\\0'" % (output, output) for output in outputs
        ]
        reports = (await self._run(b"\n".join(lines))).split(b"\0")[1:]
        if len(reports) != len(sockets):
            return [Attempt(False, b"")] * len(sockets)
        return list(map(_attempt_in, reports))

    async def try_python(self, peer: Peer, socket: bytes, python: bytes) -> Attempt:
        command = b"%s %s" % (ssh_to(peer, socket), quote(backslashed(python) + b" -V"))
        attempt = await self._attempt(b"unset SSH_AUTH_SOCK; " + command)
        return Attempt(attempt.worked and b"Python 3." in attempt.output, attempt.output)

    async def nodes_in(self, partition: str) -> int:
        """Returns how many nodes a Slurm partition has, or 0 if Slurm does not say."""
        output = await self._run(b"sinfo --noheader --format=%%D --partition=%s" % quote(partition.encode()))
        return sum(map(int, re.findall(rb"^\d{1,6}$", output, re.MULTILINE)))

    async def try_rsync(self, lanes: Lanes, folder: bytes) -> Attempt:
        """Tests the peer by listing a folder with rsync.

        A host that allows only file transfers may refuse every other command.
        """
        return await self._attempt(
            b"unset SSH_AUTH_SOCK; rsync -e 'ssh %s' --timeout=15 --list-only -d %s >/dev/null"
            % (lanes.ssh_options(), lanes.remote(folder))
        )

    async def start(self, lanes: Sequence[int]) -> Attempt:
        numbers = b" ".join(b"%d" % lane for lane in lanes)
        return await self._attempt(
            b"date +%%s >beat && { socket=%s $(command -v setsid) nohup sh runner %s >/dev/null 2>&1 &\n"
            b'echo "$(uname -n) $!" >process; }' % (self._socket, numbers)
        )

    async def submit(self, lanes: Sequence[int], options: Sequence[str]) -> Attempt:
        words = [f"--array={','.join(map(str, lanes))}", "--job-name=hpcferry", "--output=slurm-%a", *options]
        line = b" ".join(quote(word.encode()) for word in words)
        return await self._attempt(
            b"unset SSH_AUTH_SOCK; sbatch --parsable --no-requeue %s task >submitted &&" % line
            + rb" grep -E '^[0-9]+(;[A-Za-z0-9_.-]+)?$' submitted | tail -n 1 >slurm && test -s slurm"
        )

    async def stop(self) -> None:
        await self._run(b": >stop; [ ! -s slurm ] || scancel " + _SLURM_JOB)

    async def look(self, lanes: Sequence[int]) -> TransferState:
        """Returns the current state of the transfer.

        A Slurm job counts as running until all its lanes have ended. Use `slurm_state` for a more exact answer.
        """
        output = await self._run(
            b"""[ ! -e ended ] || echo ended 1
echo now "$(date +%%s)"; echo beat "$(cat beat)"; echo slurm "$(cut -d';' -f1 slurm)"
read node pid <process && [ "$node" = "$(uname -n)" ] && ! kill -0 "$pid" && echo ended 1
for n in %s; do
  echo "status-$n $(cat status-$n)"; echo "log-$n" $(wc -c <log-$n)
  printf 'out %%s\\n' "$(tail -c 100 out-$n | tr '\\r\\n' '  ')"
done"""
            % b" ".join(b"%d" % lane for lane in lanes)
        )
        values = {name: int(value) for name, value in re.findall(rb"^([\w-]+) (\d{1,18})$", output, re.MULTILINE)}

        def by_lane(kind: bytes) -> dict[int, int]:
            return {lane: values[name] for lane in lanes if (name := b"%s-%d" % (kind, lane)) in values}

        statuses = by_lane(b"status")
        sizes = by_lane(b"log")
        if b"slurm" in values:
            running = len(statuses) < len(lanes)
        else:
            has_recent_heartbeat = b"beat" in values and values.get(b"now", 0) - values[b"beat"] < _SILENT_SECONDS
            has_succeeded = bool(lanes) and all(statuses.get(lane) == 0 for lane in lanes)
            running = has_recent_heartbeat and not (b"ended" in values or has_succeeded)
        under_way = sum(map(logs.bytes_under_way, re.findall(rb"^out (.*)", output, re.MULTILINE)))
        return TransferState(running, str(values.get(b"slurm", "")), statuses, sizes, under_way, bool(output))

    async def slurm_state(self) -> str:
        """Returns "queued", "running" or "ended".

        If the Slurm controller does not answer, the job counts as running.
        """
        attempt = await self._attempt(b"squeue --noheader --format=%T -j " + _SLURM_JOB)
        if not attempt.worked:
            return "ended" if b"Invalid job id" in attempt.output else "running"
        listed = re.findall(rb"^[A-Z_]+$", attempt.output, re.MULTILINE)
        states = {state for state in listed if not _ENDED_IN_SLURM.match(state)}
        if not states:
            return "ended"
        return "queued" if states == {b"PENDING"} else "running"

    async def log_from(self, lane: int, offset: int) -> bytes:
        """Returns the next part of a lane's log, starting at `offset`. Only complete lines are returned."""
        piece = await self._run(b"tail -c +%d log-%d | head -c %d" % (offset + 1, lane, _LOG_CHUNK_BYTES))
        return piece[: piece.rfind(b"\n") + 1]

    async def errors(self) -> bytes:
        return await self._run(b"for f in errors-* slurm-*; do tail -c 16000 $f; done")


def _attempt_in(report: bytes) -> Attempt:
    """The report has an exit status on its first line, and then the command's output."""
    status, _, words = report.partition(b"\n")
    return Attempt(status == b"0", words.replace(b"\r", b""))


def _host(peer: Peer) -> bytes:
    return quote(peer.hostname.encode())

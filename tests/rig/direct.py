"""Centers that can run ssh themselves, and a one-node Slurm."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from hpcferry.model.events import AgentUsed
from hpcferry.model.jobs.direct import DirectChoice, Way
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import AllowLogin
from tests.rig.center import Center, eventually, free_port, program
from tests.rig.systems import require_linux

OWN_KEY = DirectChoice(Way.OWN_KEY)
AHEAD = DirectChoice(Way.OWN_KEY, approved_ahead=True)
SINGLE_PURPOSE = DirectChoice(Way.SINGLE_PURPOSE_KEY, approved_ahead=True)


class Cluster(Center):
    """A center that can run ssh itself.

    Its programs also see the test account, so that none of them reads the real ~/.ssh. The folder `bin` is first on
    their PATH.
    """

    def _start_sshd(self, extra, environment):
        require_linux("a center whose own ssh stays away from the real ~/.ssh")
        self.bin = self._private / "bin"
        self.gate = self._private / "gate"
        self.bin.mkdir()
        wrapper = {name: value for name, value in environment.items() if name.startswith(("NSS_", "SLURM_"))}
        variables = wrapper | {"LD_PRELOAD": "libnss_wrapper.so", "PATH": f"{self.bin}:/usr/bin:/bin"}
        extra += "\nSetEnv " + " ".join(f"{name}={value}" for name, value in variables.items())
        extra += f"\nAuthorizedKeysFile {self.authorized_keys} .ssh/authorized_keys"
        super()._start_sshd(extra, environment)
        self.own_port = self.port  # the port of sshd itself, without an emulated link

    def wrap(self, name, script):
        """Makes `script` run in place of the program `name`. In the script, $real is the real program."""
        (self.bin / name).write_text(
            f"#!/bin/sh\nreal={shlex.quote(shutil.which(name, path='/usr/bin:/bin') or program(name))}\n{script}\n"
        )
        (self.bin / name).chmod(0o755)
        if name in ("rsync", "rrsync", "sftp"):  # these run only where the mover cannot
            self.without_python()

    def without_python(self):
        """Leaves only rsync and sftp for direct transfers."""
        self.wrap("python3", 'case "$*" in *rrsync*) exec "$real" "$@";; esac; exit 127')
        return self

    def around_login(self, before="", after=""):
        """Runs commands before and after the job's own login, as someone who misuses the forwarded agent would."""
        self.wrap(
            "ssh",
            f'case " $* " in *" -M "*) {{ :\n{before}\n}} >>{self.home}/thief 2>&1; "$real" "$@"; status=$?\n'
            f'{{ :\n{after}\n}} >>{self.home}/thief 2>&1; exit $status;; esac\nexec "$real" "$@"',
        )

    def hold_rsync(self, options=""):
        """Makes rsync wait until `release` is called, or until the job is told to stop through its work folder."""
        wait = f"while [ ! -e {self.gate} ] && [ ! -e stop ] && [ -e config ]; do sleep 0.05; done"
        self.wrap("rsync", f'case "$*" in *--log-file*) {wait}; exec "$real" {options} "$@";; esac\nexec "$real" "$@"')

    def hold_movers(self):
        """Like `hold_rsync`, for the movers that run here."""
        waits = f'[ ! -e {self.gate} ] && [ ! -e stop ] && [ -e "$3" ]'
        self.wrap("python3", f'case "$3" in *mover.py) while {waits}; do sleep 0.05; done;; esac\nexec "$real" "$@"')

    def stall_lanes_after(self, size):
        """Each lane that starts here passes on only `size` bytes. It then waits for `end_stalls`, and is cut off."""
        stalled = self.bin / "stalled"
        tap = f"dd bs=1 count={size} status=none; [ $(head -c 1 | wc -c) = 0 ] || touch {stalled}; "
        tap += f"while [ -e {stalled} ]; do sleep 0.05; done"
        tapped = shlex.quote(f'exec "$0" "$@" < <({tap})')
        self.wrap("ssh", f'[ ! -e beat ] || exec bash -c {tapped} "$real" "$@"\nexec "$real" "$@"')

    @property
    def has_stalled(self):
        return (self.bin / "stalled").exists()

    def end_stalls(self):
        (self.bin / "stalled").unlink(missing_ok=True)

    def unwrap(self, name):
        (self.bin / name).unlink(missing_ok=True)

    def slow_rsync(self):
        self.hold_rsync("--bwlimit=2000")
        self.release()

    def release(self):
        self.gate.touch()

    @property
    def work_folders(self):
        return list(self.home.glob(".hpcferry-*"))

    def detached(self):
        """Returns the ids of the processes that run in a job's work folder, outside any session."""
        found = []
        for place in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                if str(place.readlink()).startswith(f"{self.home}/.hpcferry-"):
                    found.append(int(place.parent.name))
        return found

    def kill_detached(self):
        _kill(self.detached())

    def kill_movers(self):
        """Kills the detached processes, and also the movers that another center has started here. Returns their ids."""
        found = self.detached()
        for line in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if re.search(rb"\0%s/[^/]+/mover.py\0" % re.escape(bytes(self.home)), line.read_bytes()):
                    found.append(int(line.parent.name))
        _kill(found)
        return found

    def stop(self):
        self.kill_detached()
        super().stop()


def _kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def start_direct(ferry, *places, answers=(AHEAD,), **options):
    ferry.answers += answers
    return ferry.start(*places, route=Route.DIRECT, **options)


def direct(ferry, *places, **options):
    start_direct(ferry, *places, **options)
    return ferry.end()


def login_questions(ferry):
    return [question for question in ferry.questions if isinstance(question, AllowLogin)]


def alarms(ferry):
    return list({event.record.id: event.record for event in ferry.seen(AgentUsed) if event.record.warning}.values())


def save_sites(home, text):
    home.mkdir(exist_ok=True)
    (home / "sites.toml").write_text(text)


def start_slurm(stack, folder):
    """Starts Slurm with the partition `mover`. Returns the environment variables that its commands need."""
    require_linux("Slurm")
    folder.mkdir()
    node = socket.gethostname().partition(".")[0]
    ports = (free_port(), free_port())
    (folder / "slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost={node}(127.0.0.1)\nSlurmctldPort={ports[0]}\nSlurmdPort={ports[1]}\n"
        f"AuthType=auth/munge\nCredType=cred/munge\nAuthInfo=socket={folder}/m\nSlurmUser={os.getuid()}\n"
        f"SlurmdUser={os.getuid()}\nStateSaveLocation={folder}\nSlurmdSpoolDir={folder}/spool\nMailProg=/bin/true\n"
        f"SlurmctldPidFile={folder}/c.pid\nSlurmdPidFile={folder}/d.pid\nSlurmctldLogFile={folder}/c.log\n"
        f"SlurmdLogFile={folder}/d.log\nProctrackType=proctrack/pgid\nTaskPlugin=task/none\nMpiDefault=none\n"
        "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSlurmdParameters=config_overrides\nReturnToService=2\n"
        "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n"
        "SchedulerParameters=batch_sched_delay=0,sched_interval=1\n"
        f"NodeName={node} NodeAddr=127.0.0.1 CPUs=4\nPartitionName=mover Nodes={node} State=UP\n"
    )
    variables = {"SLURM_CONF": str(folder / "slurm.conf")}
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    # Both daemons listen at the address of the machine's host name, so that name is mapped to loopback.
    (folder / "hosts").write_text(f"127.0.0.1 {node} {socket.gethostname()} localhost\n")
    hosts = {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTS": str(folder / "hosts")}
    options = {"env": os.environ | variables | hosts, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    files = [f"--{name}={folder}/{file}" for name, file in (("socket", "m"), ("key-file", "key"), ("seed-file", "s"))]

    def keep(*line):
        stack.callback(stack.enter_context(subprocess.Popen(line, **options)).terminate)

    keep(program("munged"), "--foreground", "--force", f"--pid-file={folder}/m.pid", *files)
    eventually((folder / "m").exists)
    keep(program("slurmctld"), "-D", "-i")
    keep(program("slurmd"), "-D")
    stack.callback(subprocess.run, ["scancel", "--partition=mover"], **options)
    state = [program("sinfo"), "-h", "-o", "%t"]
    eventually(lambda: subprocess.run(state, env=options["env"], capture_output=True).stdout == b"idle\n")
    return variables

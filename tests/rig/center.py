"""A real OpenSSH server on loopback, with an account that exists for it alone.

macOS cannot show sshd such an account. There the user who runs the tests logs in, and gets another home folder.
"""

import contextlib
import functools
import getpass
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.rig.systems import ON_LINUX, require_linux, require_unix

USER = getpass.getuser() if sys.platform == "darwin" else "researcher"
PASSWORD = "correct horse ü"
_TOTP_SECRET = "3132333435363738393031323334353637383930"
_HERE = Path(__file__).parent
# The folder of another OpenSSH to test with, in place of this system's. It holds bin/ and libexec/.
OTHER_OPENSSH = os.environ.get("HPCFERRY_TEST_OPENSSH") and Path(os.environ["HPCFERRY_TEST_OPENSSH"]).absolute()
SFTP_SERVERS = (
    *([f"{OTHER_OPENSSH}/libexec/sftp-server"] if OTHER_OPENSSH else []),
    "/usr/lib/openssh/sftp-server",
    "/usr/libexec/openssh/sftp-server",
    "/usr/lib/ssh/sftp-server",
    "/usr/libexec/sftp-server",
)
# Unlike internal-sftp, this leaves the fault filter in place.
SFTP_ONLY_WITH_FAULTS = 'ForceCommand case "$SSH_ORIGINAL_COMMAND" in *faulty_sftp*) eval "$SSH_ORIGINAL_COMMAND"; esac'
# Root may give a file any group. Other users may choose only among their own groups.
_ANY_GROUP = sys.platform == "win32" or os.geteuid() == 0
OTHER_GROUP = 4242 if _ANY_GROUP else max([os.getgid(), *os.getgroups()], key=lambda group: group != os.getgid())


def program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if not found:
        require_linux(name)
    assert found, f"{name} is not installed; installers/test installs what the tests need"
    return found


def sftp_server():
    require_unix("an sftp-server that the tests can start")
    return next(filter(os.path.exists, SFTP_SERVERS))


def use_other_openssh(folder):
    """Puts the other OpenSSH first on the PATH, without the programs that came with it, such as openssl and kinit."""
    for name in ("ssh", "sshd", "ssh-add", "ssh-agent", "ssh-keygen", "sftp"):
        assert (OTHER_OPENSSH / "bin" / name).exists(), f"HPCFERRY_TEST_OPENSSH names a folder with no bin/{name}"
        (folder / name).symlink_to(OTHER_OPENSSH / "bin" / name)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


@functools.cache
def openssh_version():
    ssh = f"{OTHER_OPENSSH}/bin/ssh" if OTHER_OPENSSH else "ssh"
    if not (ON_LINUX or shutil.which(ssh)):
        return (0, 0)
    printed = subprocess.run([ssh, "-V"], capture_output=True, text=True).stderr
    return tuple(map(int, re.search(r"_(\d+)\.(\d+)", printed).groups()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def keygen(path, kind="ed25519", passphrase=""):
    subprocess.run([program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "test", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def sftp_filter(folder, script):
    """Returns the command with which a center runs a script that builds on faulty_sftp.py.

    The scripts are copied into `folder`. Under sudo, a center cannot enter a checkout in the user's private home.
    """
    for file in {script, _HERE / "faulty_sftp.py"}:
        shutil.copy(file, folder)
    return f"exec {os.path.realpath(sys.executable)} -ESB {folder / script.name}"


def eventually(condition, seconds=45):
    """Waits until the condition is true, and returns its value.

    The program keeps working meanwhile, so a file may vanish while the condition looks at it. It then looks again.
    """
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(FileNotFoundError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


class Center:
    """A running OpenSSH server.

    `sshd` holds extra lines for sshd_config. `link` is (round trip in ms, Mbit/s).

    With `faults`, SFTP passes through faulty_sftp.py, and `set_faults` can change the faults at any time.
    `pam` lists what keyboard-interactive asks for in turn: "password", "code" (TOTP), or "message" (no prompt).
    With `account`, PAM finds that the account is "locked", or has an "expired password".
    """

    address = "127.0.0.1"

    def __init__(
        self,
        name,
        top,
        user_key,
        *,
        sshd="",
        faults=None,
        link=None,
        shell="sh",
        environment=None,
        pam=(),
        account=None,
        host_key_kind="ed25519",
    ):
        self.name = name
        self.root = top / name
        self.home = top / f"{name}.home"
        self._private = top / f"{name}.server"
        self._processes = []
        for folder in (self.root, self.home, self._private):
            folder.mkdir()
        self.host_key_file = self._private / "host_key"
        self.host_key = keygen(self.host_key_file, host_key_kind)
        self.authorized_keys = self._private / "authorized_keys"
        self.authorized_keys.write_text(Path(f"{user_key}.pub").read_text())
        server = sftp_server()
        if faults is not None:
            self.set_faults(**faults)
            sshd += f"\nSubsystem sftp {sftp_filter(self._private, _HERE / 'faulty_sftp.py')} {server} {self._private}"
        elif "Subsystem" not in sshd:
            sshd += f"\nSubsystem sftp {'internal-sftp' if ON_LINUX else server}"
        environment = self._account(shell, "PasswordAuthentication yes" in sshd) | (environment or {})
        if not ON_LINUX:
            sshd = self._with_own_home(sshd, shell)
        # conda-forge builds sshd without PAM.
        self._sshd_program = "/usr/sbin/sshd" if OTHER_OPENSSH and (pam or account) else program("sshd")
        if pam or account:
            sshd += f"\nUsePAM yes\nKbdInteractiveAuthentication {'yes' if pam else 'no'}"
            environment |= self._pam_stack(pam, account)
        self._start_sshd(sshd, environment)
        if link:
            target = self.port
            self.port = free_port()
            self._link = self._start(
                [sys.executable, _HERE / "link.py", self.port, target, *link], stdout=subprocess.PIPE
            )
            with self._link.stdout:
                self._link.stdout.readline()

    def _start(self, command, **options):
        self._processes.append(subprocess.Popen([str(word) for word in command], **options))
        return self._processes[-1]

    def _account(self, shell, with_password):
        """Creates the account, and returns the environment that makes sshd use it.

        nss_wrapper shows sshd our own user database, so the machine's accounts and home folders are not used.
        """
        secret = "*"
        if with_password:
            require_linux("an account with a password")
            secret = subprocess.check_output(["openssl", "passwd", "-6", PASSWORD], text=True).strip()
        (self._private / "passwd").write_text(
            f"{USER}:{secret}:{os.getuid()}:{os.getgid()}::{self.home}:{program(shell)}\n"
            "sshd:*:65533:65533::/run/sshd:/bin/false\n"
        )
        (self._private / "group").write_text(f"own:x:{os.getgid()}:\nproject:x:{OTHER_GROUP}:{USER}\n")
        if not ON_LINUX:
            return {}
        return {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(self._private / "passwd"),
            "NSS_WRAPPER_GROUP": str(self._private / "group"),
            "UID_WRAPPER": "1",  # without this, newer versions of nss_wrapper give the account no groups
        }

    def _with_own_home(self, settings, shell):
        """Returns settings for sshd that move each session of the real account into the center's home folder.

        sshd uses the first ForceCommand that it finds, so a test's own comes before the one that is added here.
        """
        settings += f'\nForceCommand exec {program(shell)} -c "${{SSH_ORIGINAL_COMMAND:-{program(shell)}}}"'
        settings = re.sub("ForceCommand (?!internal-sftp)", "ForceCommand cd || exit; ", settings)
        settings = settings.replace("internal-sftp", f"internal-sftp -d {self.home}")
        return f"SetEnv HOME={self.home} SHELL={program(shell)}\nPermitUserRC no\n{settings}"

    def _pam_stack(self, steps, account):
        """Writes PAM settings, and returns the environment in which pam_wrapper shows them to sshd.

        The machine's own PAM settings are not used.
        """
        require_linux("their own PAM settings")
        private = self._private
        self._codes_used = 0
        (private / "oath").write_text(f"HOTP/T30/6 {USER} - {_TOTP_SECRET}\n")
        (private / "passdb").write_text(f"{USER}:{PASSWORD}:sshd\n")
        matrix = next(Path("/usr/lib").glob("*/pam_wrapper/pam_matrix.so"))
        modules = {
            "password": f"{matrix} passdb={private}/passdb",
            "code": f"pam_oath.so usersfile={private}/oath window=20 digits=6",
            "message": "pam_echo.so Have your token ready",
        }
        (private / "pam").mkdir()
        lines = [f"auth requisite {modules[step]}" for step in steps]
        lines += {
            None: [],
            "locked": ["account optional pam_echo.so Your project has ended", "account requisite pam_deny.so"],
            "expired password": ["account required pam_debug.so acct=new_authtok_reqd"],
        }[account]
        lines += [f"{kind} required pam_permit.so" for kind in ("auth", "account", "session")]
        for service in ("sshd", "other"):
            (private / "pam" / service).write_text("\n".join(lines) + "\n")
        return {
            "LD_PRELOAD": "libnss_wrapper.so libpam_wrapper.so",
            "PAM_WRAPPER": "1",
            "PAM_WRAPPER_DISABLE_DEEPBIND": "1",
            "PAM_WRAPPER_SERVICE_DIR": str(private / "pam"),
        }

    def next_code(self):
        """Returns a new TOTP code. A code is valid only once, so each code comes from a later 30-second step."""
        self._codes_used += 1
        when = f"@{int(time.time()) + 30 * self._codes_used}"
        return subprocess.check_output([program("oathtool"), "--totp", "--now", when, _TOTP_SECRET], text=True).strip()

    def _start_sshd(self, extra, environment):
        ordinary = []
        if os.geteuid() == 0:
            require_linux("a server that runs as root")
            for empty_folder in ("/run/sshd", *(["/var/empty"] if OTHER_OPENSSH else [])):  # each build has its own
                Path(empty_folder).mkdir(exist_ok=True)
            # Without these capabilities, file permissions apply to root as to any other user.
            ordinary = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner,-fsetid", "--inh-caps=-all"]
        config = self._private / "sshd_config"
        log = self._private / "log"
        for _ in range(5):  # another test may take the port first
            self.port = free_port()
            config.write_text(
                f"{extra}\nListenAddress {self.address}:{self.port}\nHostKey {self._private}/host_key\n"
                f"AuthorizedKeysFile {self.authorized_keys}\nStrictModes no\nPidFile none\n"
                "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin yes\n"
                "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org\n"  # the default takes far longer
            )
            log.write_text("")
            self._sshd_line = [*ordinary, self._sshd_program, "-D", "-f", config, "-E", log], os.environ | environment
            if self._listen():
                return
        raise AssertionError(f"sshd did not start: {self.log}")

    def _listen(self):
        command, environment = self._sshd_line
        before = self.log.count("listening")
        # Python ignores SIGXFSZ, and sshd inherits that. A write past RLIMIT_FSIZE then fails, and does not kill the
        # process.
        self._sshd = self._start(command, env=environment, restore_signals=False)
        eventually(lambda: self.log.count("listening") > before or self._sshd.poll() is not None)
        return self._sshd.poll() is None

    @contextlib.contextmanager
    def switched_off(self):
        """Kills the server and all its sessions. After the block, the server starts again on the same port."""
        self._sshd.send_signal(signal.SIGSTOP)  # so that it starts no session that we would miss
        self.drop_connections()
        self._sshd.kill()
        self._sshd.wait()
        yield
        eventually(self._listen)

    def limit_file_size(self, size):
        """Emulates a full disk for SFTP and for commands: no write can go past `size`. None removes the limit."""
        done = set()
        while new := {self._sshd.pid, *_descendants(self._sshd.pid)} - done:  # new processes may start meanwhile
            for pid in sorted(new):
                limit_file_size(pid, size)
            done |= new

    def at(self, relative=""):
        return f"{self.name}:{self.root / relative}"

    @property
    def log(self):
        return (self._private / "log").read_text()

    @property
    def logins(self):
        return len(re.findall(r"Accepted \S+ for ", self.log))

    def set_faults(self, **faults):
        (self._private / "faults.new").write_text(json.dumps(faults))
        (self._private / "faults.new").replace(self._private / "faults")

    @property
    def requests(self):
        """The SFTP requests that passed the fault filter, as (name, first string)."""
        path = self._private / "requests"
        return [tuple(json.loads(line)) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def has_struck(self, fault):
        """Returns whether a one-time fault of the SFTP filter has happened."""
        return (self._private / fault).exists()

    @property
    def link_pid(self):
        return self._link.pid

    def cut_off(self, wanted):
        def greeted():
            with socket.create_connection(("127.0.0.1", self.port)) as probe:
                return bool(probe.recv(1))

        self._link.send_signal(signal.SIGHUP if wanted else signal.SIGUSR2)
        if wanted:
            eventually(lambda: not greeted())
            self.drop_connections()

    def sftp_servers(self):
        """Returns the process ids of the center's `sftp-server` programs. With internal-sftp there are none."""
        found = []
        for pid in _descendants(self._sshd.pid):
            with contextlib.suppress(psutil.Error):
                if psutil.Process(pid).name() == "sftp-server":
                    found.append(pid)
        return found

    def set_link(self, up):
        """Brings the link up or down.

        A link that is down is silent, as after a VPN switch: nothing is closed, and nothing answers.
        """
        self._link.send_signal(signal.SIGUSR2 if up else signal.SIGUSR1)

    @contextlib.contextmanager
    def kept_busy(self):
        """Takes the only place for a login under `MaxStartups 1`. Yields the ids of the earlier processes."""
        before = _descendants(self._sshd.pid)
        with socket.create_connection(("127.0.0.1", self.port)) as waiting:
            assert waiting.recv(100).startswith(b"SSH-")
            yield before

    def freeze_connections(self):
        """Makes the present connections silent for good, as after a sleep. New connections work."""
        frozen = set()
        while new := set(_descendants(self._sshd.pid)) - frozen:  # sshd starts a process just after a login
            for pid in new:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
            frozen |= new

    def drop_connections(self, only=None):
        """Kills the processes of all sessions, or only some of them, and returns their ids."""
        sessions = only or _descendants(self._sshd.pid)
        for pid in sessions:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return sessions

    def end_sessions(self):
        """Kills all sessions, and the commands that have outlived their session.

        Such commands are recognized by their working directory, which is the account's home.
        """

        def left():
            for pid in psutil.pids():
                with contextlib.suppress(psutil.Error, OSError):
                    if psutil.Process(pid).cwd() == str(self.home):
                        os.kill(pid, signal.SIGKILL)
                        yield pid

        sessions = self.drop_connections()
        eventually(lambda: not any(map(is_running, sessions)) and not list(left()))

    def stop(self):
        self.drop_connections()
        for process in self._processes:
            process.kill()
            process.wait()


def limit_file_size(pid, size):
    require_linux("a way to fill the disk of a running program")
    import resource  # Windows has no such module

    # The process has ended, or is sshd's sandboxed child.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)[1]
        with contextlib.suppress(ValueError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


def is_running(pid):
    """Returns False also for a process that has ended, but that no parent has collected."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    return False


def _descendants(ancestor):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [child.pid for child in psutil.Process(ancestor).children(recursive=True)]
    return []


class Centers:
    """Starts centers, and keeps an SSH config and a known_hosts file that lead to them."""

    def __init__(self, top):
        self.top = top
        self.key = top / "id"
        self.ssh_config = top / "ssh_config"
        self.known_hosts = top / "known_hosts"
        self._started = []
        self._hosts = ""
        keygen(self.key)
        self.known_hosts.touch()
        self.configure("")

    def start(self, name, *, ssh="", known=True, kind=Center, **options):
        center = kind(name, self.top, self.key, **options)
        self._started.append(center)
        self._hosts += f"Host {name}\n{ssh}\nHostName 127.0.0.1\nPort {center.port}\n"
        self.configure("")
        if known:
            with self.known_hosts.open("a") as file:
                file.write(f"[127.0.0.1]:{center.port} {center.host_key}")
        return center

    def configure(self, first, *, with_key=True):
        """Writes the SSH config. The text `first` goes on top, where it takes precedence."""
        key = self.key if with_key else self.top / "no-key"
        self.ssh_config.write_text(
            f"{first}\n{self._hosts}Host *\nUser {USER}\nIdentityFile {key}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )

    def close(self):
        for center in self._started:
            center.stop()

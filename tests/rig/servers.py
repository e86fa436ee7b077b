"""Real services other than OpenSSH's server: other SSH servers, an agent, a KDC and a keyring."""

import os
import socket
import subprocess
from pathlib import Path

from tests.rig.center import USER, Center, eventually, free_port, program
from tests.rig.systems import require_linux, require_unix

REALM = "FERRY.TEST"


def _wait_for_port(port):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(answers)


class Dropbear(Center):
    def _start_sshd(self, extra, environment):
        require_linux("Dropbear")
        key = self._private / "dropbear_key"
        self.port = free_port()
        line = [program("dropbearconvert"), "openssh", "dropbear", self._private / "host_key", key]
        subprocess.run(line, check=True, capture_output=True)
        (self.home / ".ssh").mkdir(mode=0o700)
        (self.home / ".ssh/authorized_keys").write_text(self.authorized_keys.read_text())
        self.home.chmod(0o700)
        with (self._private / "log").open("w") as log:
            line = [program("dropbear"), "-F", "-E", "-s", "-r", key, "-p", f"127.0.0.1:{self.port}", "-P", "/dev/null"]
            self._sshd = self._start(line, env=os.environ | environment, stderr=log)
        _wait_for_port(self.port)

    @property
    def logins(self):
        return self.log.count("auth succeeded")


class Proftpd(Center):
    """A ProFTPD server. Its SFTP module runs no commands."""

    def _start_sshd(self, extra, environment):
        require_linux("ProFTPD")
        private = self._private
        self.port = free_port()
        keys = subprocess.check_output(["ssh-keygen", "-e", "-f", self.authorized_keys], text=True)
        (private / "rfc4716").write_text(keys)
        (private / "users").write_text((private / "passwd").read_text().splitlines()[0] + "\n")
        (private / "users").chmod(0o600)
        (private / "log").touch()
        modules = "".join(  # Debian 12 has all but the last built in
            f"<IfModule !mod_{name}.c>\nLoadModule mod_{name}.c\n</IfModule>\n"
            for name in ("delay", "ls", "xfer", "sftp")
        )
        (private / "proftpd.conf").write_text(
            f"ModulePath /usr/lib/proftpd\n{modules}DefaultAddress 127.0.0.1\nSocketBindTight on\n"
            f"Port {self.port}\nUseIPv6 off\nUseReverseDNS off\nPidFile {private}/pid\nScoreboardFile {private}/board\n"
            f"SystemLog {private}/log\nTransferLog none\nWtmpLog off\nDelayEngine off\nDelayTable none\nRootLogin on\n"
            f"AuthOrder mod_auth_file.c\nAuthUserFile {private}/users\nRequireValidShell off\nUseFtpUsers off\n"
            f"AllowOverwrite on\nAllowStoreRestart on\nAllowRetrieveRestart on\nSFTPEngine on\nSFTPLog {private}/sftp\n"
            f"SFTPHostKey {private}/host_key\nSFTPAuthMethods publickey\n"
            f"SFTPAuthorizedUserKeys file:{private}/rfc4716\n"
        )
        self._sshd = self._start(
            [program("proftpd"), "-n", "-q", "-c", private / "proftpd.conf"], stderr=subprocess.DEVNULL
        )
        _wait_for_port(self.port)

    @property
    def logins(self):
        return self.log.lower().count("login successful")


class Rclone(Center):
    """`rclone serve sftp`, which shows the real paths. `sshd` holds its options."""

    def _start_sshd(self, extra, environment):
        require_linux("rclone as an SFTP server")
        private = self._private
        self.port = free_port()
        line = [program("rclone"), "serve", "sftp", "/", "--addr", f"127.0.0.1:{self.port}", "--config", "/dev/null"]
        line += ["--key", private / "host_key", "--authorized-keys", self.authorized_keys, "--dir-cache-time", "0s"]
        line += ["--cache-dir", private / "cache", "--log-file", private / "log", *extra.splitlines()[0].split()]
        self._sshd = self._start(line)
        _wait_for_port(self.port)


def start_agent(stack, folder):
    """Starts an ssh-agent, and returns the path of its socket."""
    require_unix("an agent on a socket")
    path = Path(folder) / "agent"
    _keep(stack, subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL))
    eventually(path.exists)
    return path


def _keep(stack, process):
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process


def start_kdc(stack, folder):
    """Starts a Kerberos realm with the user and the host 127.0.0.1.

    Returns the environment variables that its clients need.
    """
    require_linux("a Kerberos realm")
    folder.mkdir()
    port = free_port()
    (folder / "krb5.conf").write_text(
        f"[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false\n"
        'dns_canonicalize_hostname = false\nqualify_shortname = ""\nignore_acceptor_hostname = true\n'
        f"[kdcdefaults]\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n"
        f"[realms]\n{REALM} = {{\nkdc = 127.0.0.1:{port}\n"
        f"database_name = {folder}/db\nkey_stash_file = {folder}/stash\n}}\n"
    )
    variables = {
        **dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(folder / "krb5.conf")),
        "KRB5CCNAME": f"FILE:{folder}/tickets",
        "KRB5_KTNAME": f"FILE:{folder}/keytab",
        "KRB5RCACHEDIR": str(folder),
    }
    options = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([program("kdb5_util"), "create", "-s", "-P", "master"], check=True, **options)
    for name in (USER, "host/127.0.0.1"):
        for query in (f"addprinc -randkey {name}", f"ktadd -k {folder}/keytab {name}"):
            subprocess.run([program("kadmin.local"), "-p", "admin", "-q", query], check=True, **options)
    _keep(stack, subprocess.Popen([program("krb5kdc"), "-n"], **options))
    _wait_for_port(port)
    return variables


def start_keyring(stack, folder):
    """Starts GNOME Keyring on its own bus, with its files under the test's HOME. Returns the bus's address."""
    require_linux("GNOME Keyring")
    folder.mkdir(mode=0o700)
    (folder / "bus.conf").write_text(
        f"<busconfig><type>session</type><listen>unix:path={folder}/bus</listen><policy context='default'>"
        "<allow send_destination='*' eavesdrop='true'/><allow eavesdrop='true'/><allow own='*'/></policy></busconfig>"
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _keep(stack, subprocess.Popen([program("dbus-daemon"), "--nofork", f"--config-file={folder}/bus.conf"], **quiet))
    eventually((folder / "bus").exists)
    address = f"unix:path={folder}/bus"
    environment = os.environ | {"DBUS_SESSION_BUS_ADDRESS": address, "XDG_RUNTIME_DIR": str(folder)}
    line = [program("gnome-keyring-daemon"), "--foreground", "--unlock", "--components=secrets"]
    daemon = _keep(stack, subprocess.Popen(line, stdin=subprocess.PIPE, env=environment, **quiet))
    with daemon.stdin:
        daemon.stdin.write(b"keyring password")
    ask = ["dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.secrets"]
    ask += ["/org/freedesktop/secrets/aliases/default", "org.freedesktop.DBus.Properties.Get"]
    ask += ["string:org.freedesktop.Secret.Collection", "string:Locked"]
    eventually(lambda: b"false" in subprocess.run(ask, env=environment, capture_output=True).stdout)
    return address

"""Stands in for the ssh.exe of Windows, of which there is no build for Wine. It runs on Windows' Python.

It follows the source of Win32-OpenSSH 9.8 where that differs from other builds: nobody can read the file of `-E`,
there is no ControlMaster, and `-G` prints __PROGRAMDATA__. It logs in with a password, and knows no SSH config.
"""

import _winapi
import getopt
import msvcrt
import os
import subprocess
import sys
import threading

import paramiko

_SHARE_ONLY_WRITING = 2
_OPEN_ALWAYS = 4


def main():
    pairs, (host, *command) = getopt.getopt([*sys.argv[1:], *(["none"] * ("-V" in sys.argv))], "GNTVsE:F:S:i:l:o:p:")
    options = dict(pairs)
    if "-V" in options:
        print("OpenSSH_for_Windows_9.8p1 Win32-OpenSSH-GitHub, LibreSSL 3.9.2", file=sys.stderr)
    elif "-G" in options:
        print(f"hostname {host}\nuser {options.get('-l', 'me')}\nport {options.get('-p', 22)}")
        print(r"globalknownhostsfile __PROGRAMDATA__\ssh/ssh_known_hosts")
    elif options["-S"] != "none":
        sys.exit("getsockname failed: Not a socket")
    else:
        _connect(host, options, " ".join(command))


def _connect(host, options, command):
    log = sys.stderr.fileno()
    if "-E" in options:
        handle = _winapi.CreateFile(options["-E"], _winapi.GENERIC_WRITE, _SHARE_ONLY_WRITING, 0, _OPEN_ALWAYS, 0, 0)
        log = msvcrt.open_osfhandle(handle, 0)
    transport = paramiko.Transport((host, int(options["-p"])))
    transport.start_client()
    prompt = f"{options['-l']}@{host}'s password: "
    password = subprocess.check_output([os.environ["SSH_ASKPASS"], prompt], stdin=subprocess.DEVNULL).rstrip(b"\r\n")
    transport.auth_password(options["-l"], password)
    os.write(log, f'Authenticated to {host} ([{host}]:{options["-p"]}) using "password".\r\n'.encode())
    channel = transport.open_session()
    (channel.invoke_subsystem if "-s" in options else channel.exec_command)(command)

    def send():
        while data := sys.stdin.buffer.raw.read(1 << 16):
            channel.sendall(data)
        channel.close()

    threading.Thread(target=send, daemon=True).start()
    while data := channel.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

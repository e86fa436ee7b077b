"""The program that `ssh` runs for each prompt. It passes the prompt to the HPC Ferry that started that `ssh`."""

import contextlib
import json
import os
import signal
import socket
import sys

VARIABLE = "HPCFERRY_ASKPASS"  # a loopback port and a token


def main() -> None:
    if VARIABLE not in os.environ:
        sys.exit("HPC Ferry has ssh start this program. It is of no use by itself.")
    port, token = os.environ[VARIABLE].split()
    hint = os.environ.get("SSH_ASKPASS_PROMPT", "")
    with contextlib.suppress(OSError, ValueError), socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.sendall(json.dumps([token, os.getppid(), hint, " ".join(sys.argv[1:])]).encode() + b"\n")
        with connection.makefile("rb") as reply:
            sys.stdout.buffer.write(os.fsencode(json.loads(reply.readline())) + b"\n")
        return
    if hint != "none":  # end ssh, or it would send an empty password, which counts as a failed login
        if sys.platform == "win32":
            with contextlib.suppress(OSError):
                os.kill(os.getppid(), signal.SIGTERM)
        else:
            os.killpg(0, signal.SIGTERM)
    sys.exit(1)

"""An SFTP subsystem that neither lists nor examines some files, like OpenSSH when their storage is down.

    python failing_storage.py SFTP_SERVER FILE

FILE holds the names of those files, one on each line, and may change at any time.
"""

import subprocess
import sys
from pathlib import Path

from faulty_sftp import FAILURE, Request, receive, send, string


def main():
    server = subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    while packet := receive(sys.stdin.buffer):
        request = Request(packet)
        failing = Path(sys.argv[2]).read_bytes().splitlines()
        if request.name in ("lstat", "stat", "open") and request.first.rpartition(b"/")[2] in failing:
            reply = request.status(FAILURE)
        else:
            send(server.stdin, packet)
            reply = receive(server.stdout)
        if request.name == "readdir":
            for name in failing:
                reply = reply.replace(string(name), string(b"."))  # Clients ignore this name.
        send(sys.stdout.buffer, reply)


if __name__ == "__main__":
    main()

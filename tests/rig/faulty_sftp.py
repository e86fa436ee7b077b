"""An SFTP subsystem that passes each request to OpenSSH's own server, with faults put in between.

    python faulty_sftp.py SFTP_SERVER FOLDER

FOLDER/faults holds a JSON object that names methods of `Faults` and gives each its argument.
"""

import concurrent.futures
import functools
import json
import math
import os
import struct
import subprocess
import sys
import threading
import time

NAMES = {
    1: "init",
    3: "open",
    4: "close",
    5: "read",
    6: "write",
    7: "lstat",
    9: "setstat",
    11: "opendir",
    12: "readdir",
    13: "remove",
    14: "mkdir",
    15: "rmdir",
    16: "realpath",
    17: "stat",
    18: "rename",
    20: "symlink",
}
OK = 0
EOF = 1
FAILURE = 4
DENIED = 3
UNSUPPORTED = 8
_SESSION = os.getppid()


def string(value):
    return struct.pack(">I", len(value)) + value


class Request:
    def __init__(self, packet):
        self.packet = packet
        self.name = NAMES.get(packet[0], "other")
        self.first, self.rest = self.split(packet[5:]) if len(packet) > 5 else (b"", b"")
        if packet[0] == 200:
            self.name = self.first.decode().partition("@")[0]
        self.offset = int.from_bytes(self.rest[:8]) if self.name in ("read", "write") else 0

    @staticmethod
    def split(data):
        end = 4 + int.from_bytes(data[:4])
        return data[4:end], data[end:]

    def changed(self, rest, first=None):
        return Request(self.packet[:5] + string(first or self.first) + rest)

    def status(self, code):
        return b"\x65" + self.packet[1:5] + struct.pack(">I", code) + string(b"Failure") + string(b"")


class Faults:
    """Each fault is a method.

    It takes its argument, a function that forwards a request to the server, and the request. It returns the reply.
    """

    def __init__(self, folder):
        self._folder = folder
        self._written = {}  # the path of each handle that is open for writing
        self._listed = 0

    def current(self):
        with open(f"{self._folder}/faults") as file:
            return json.load(file)

    def answer(self, request, forward):
        with open(f"{self._folder}/requests", "a") as log:
            log.write(json.dumps([request.name, os.fsdecode(request.first)]) + "\n")
        for name, argument in self.current().items():
            forward = functools.partial(getattr(self, name), argument, forward)
        reply = forward(request)
        if request.name == "open" and reply[0] == 102 and request.rest[3] & 2:
            self._written[reply[9:]] = request.first
        elif request.name == "close":
            self._written.pop(request.first, None)
        return reply

    def _first_time(self, what):
        try:
            os.mkdir(f"{self._folder}/{what}")
        except FileExistsError:
            return False
        return True

    def _hold(self, fault):
        before = self.current()[fault]
        while self.current().get(fault) == before:
            time.sleep(0.02)
            if os.getppid() != _SESSION:  # a held request dies with its connection
                os._exit(0)

    def refuse(self, names, forward, request):
        return request.status(FAILURE) if request.name in names else forward(request)

    def deny(self, names, forward, request):
        return request.status(DENIED) if request.name in names else forward(request)

    def hold(self, names, forward, request):
        if request.name in names:
            self._hold("hold")
        return forward(request)

    def hold_reads_from(self, offset, forward, request):
        if request.name == "read" and request.offset >= offset:
            self._hold("hold_reads_from")
        return forward(request)

    def hold_writes_from(self, offset, forward, request):
        if request.name == "write" and request.offset >= offset:
            self._hold("hold_writes_from")
        return forward(request)

    def hold_second_open(self, path, forward, request):
        if request.name == "open" and request.first == path.encode() and not self._first_time("opened"):
            self._hold("hold_second_open")
        return forward(request)

    def hold_first_draft_in(self, folder, forward, request):
        if request.name == "open" and f"/{folder}/.hpcferry-".encode() in request.first:
            self._hold("hold_first_draft_in")
        return forward(request)

    def hold_final_rename(self, _, forward, request):
        if request.name == "rename" and request.first.endswith(b".part"):
            self._hold("hold_final_rename")
        return forward(request)

    def refuse_final_rename(self, _, forward, request):
        return request.status(FAILURE) if request.name == "rename" and b".part" in request.first else forward(request)

    def no_extensions(self, _, forward, request):
        if request.packet[0] == 200:
            return request.status(UNSUPPORTED)
        return forward(request)[:5] if request.name == "init" else forward(request)

    def links_as_in_the_draft(self, _, forward, request):
        if request.name == "symlink":
            request = request.changed(string(request.first), first=request.split(request.rest)[0])
        return forward(request)

    def short_reads(self, most, forward, request):
        if request.name == "read":
            request = request.changed(request.rest[:8] + min(most, int.from_bytes(request.rest[8:])).to_bytes(4))
        return forward(request)

    def flip_byte(self, how_often, forward, request):
        wanted = request.name == "write" and request.offset == 0 and len(request.rest) > 100
        if wanted and (how_often == "always" or self._first_time("flipped")):
            request = request.changed(request.rest[:-1] + bytes([request.rest[-1] ^ 1]))
        return forward(request)

    def spoil_write(self, how, forward, request):
        """Confirms the next write, but spoils its data.

        The first word of `how` is "flipped", "halved" or "lost". The fault happens once for each new second word.
        """
        offset = request.rest[:8]
        data = request.rest[12:]
        if request.name == "write" and len(data) > 100 and self._first_time(how):
            half = len(data) // 2
            flipped = data[:half] + bytes([data[half] ^ 1]) + data[half + 1 :]
            spoiled = {"flipped": flipped, "halved": data[:half], "lost": b""}[how.split()[0]]
            request = request.changed(offset + string(spoiled))
        return forward(request)

    def write_as(self, words, forward, request):
        old, new = (word.encode() for word in words)
        return forward(request.changed(request.rest.replace(old, new)) if request.name == "write" else request)

    def drop_from(self, offset, forward, request):
        if request.name == "write":
            request = request.changed(request.rest[:8] + string(request.rest[12:][: max(0, offset - request.offset)]))
        return forward(request)

    def quota(self, size, forward, request):
        over = request.name == "write" and request.offset + len(request.rest) - 12 > size
        return request.status(FAILURE) if over else forward(request)

    def quota_at_close(self, size, forward, request):
        reply = forward(request)
        path = self._written.get(request.first)
        over = request.name == "close" and path and os.path.exists(path) and os.path.getsize(path) > size
        return request.status(FAILURE) if over else reply

    def touch_at_close(self, _, forward, request):
        reply = forward(request)
        if request.name == "close" and os.path.exists(path := self._written.get(request.first, b"")):
            os.utime(path)
        return reply

    def even_seconds(self, _, forward, request):
        """Rounds times down to even seconds, as FAT does. The times are the last fields of the attributes."""
        if request.name == "setstat" and int.from_bytes(request.rest[:4]) & 8:
            request = request.changed(request.rest[:-1] + bytes([request.rest[-1] & ~1]))
        return forward(request)

    def ignore_times(self, _, forward, request):
        if request.name == "setstat" and (flags := int.from_bytes(request.rest[:4])) & 8:
            request = request.changed((flags & ~8).to_bytes(4) + request.rest[4:-8])
        return forward(request)

    def refuse_reads_from(self, offset, forward, request):
        return request.status(FAILURE) if request.name == "read" and request.offset >= offset else forward(request)

    def grow_while_read(self, path, forward, request):
        if request.name == "open" and request.first == path.encode():
            with open(path, "ab") as file:
                file.write(b"more\n")
        return forward(request)

    def ignore_case(self, _, forward, request):
        if request.name == "rename":
            request = request.changed(string(_lower_name(request.split(request.rest)[0])))
        elif request.name in ("lstat", "mkdir", "open"):
            request = request.changed(request.rest, first=_lower_name(request.first))
        return forward(request)

    def list_as(self, names, forward, request):
        old, new = (string(name.encode()) for name in names)
        return forward(request).replace(old, new) if request.name == "readdir" else forward(request)

    def garble(self, name, forward, request):
        return b"\x69" + request.packet[1:5] + b"\xff" if request.name == name else forward(request)

    def list_without_end(self, names, forward, request):
        """Lists new names forever. `names` is a pair: the number of names in each reply, and their length."""
        if request.name != "readdir":
            return forward(request)
        count, length = names
        first = self._listed
        self._listed += count
        return _names(request, range(first, self._listed), length)

    def list_in_circles(self, count, forward, request):
        return _names(request, range(count), 12) if request.name == "readdir" else forward(request)

    def list_many(self, count, forward, request):
        if request.name != "readdir":
            return forward(request)
        first = self._listed
        self._listed = min(count, self._listed + 10_000)
        return _names(request, range(first, self._listed), 12) if first < count else request.status(EOF)

    def oversize(self, name, forward, request):
        return b"\x67" + request.packet[1:5] + string(bytes(2 << 20)) if request.name == name else forward(request)


def _names(request, numbers, length):
    rest = string(b"") + struct.pack(">IQI", 5, 0, 0o100644)  # an empty file
    names = b"".join(string(b"%0*d" % (length, number)) + rest for number in numbers)
    return b"\x68" + request.packet[1:5] + struct.pack(">I", len(numbers)) + names


def _lower_name(path):
    folder, _, name = path.rpartition(b"/")
    return folder + b"/" + name.lower()


def receive(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def send(stream, packet):
    stream.write(string(packet))
    stream.flush()


def main():
    server = subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    faults = Faults(sys.argv[2])

    lock = threading.Lock()
    aside = concurrent.futures.ThreadPoolExecutor(1)

    def forward(request):
        with lock:
            send(server.stdin, request.packet)
            return receive(server.stdout)

    def reply_to(request):
        reply = faults.answer(request, forward)
        with lock:
            send(sys.stdout.buffer, reply)

    while packet := receive(sys.stdin.buffer):
        request = Request(packet)
        # Writes arrive in any order. A held write waits on another thread, so that writes below the offset still reach
        # the server.
        if request.name == "write" and request.offset >= faults.current().get("hold_writes_from", math.inf):
            aside.submit(reply_to, request)
        else:
            reply_to(request)
    os._exit(0)  # held writes die with their connection


if __name__ == "__main__":
    main()

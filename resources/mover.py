"""HPC Ferry's mover: one lane of a direct transfer. It needs only Python 3.6, and is removed after the transfer.

    python3 mover.py LANE

A sender at the source is joined to a receiver at the destination, through standard input and output. Each finds its
role and its files in the file `plan` beside it, which the user's own computer has written. So no name, size or command
ever comes from the other side. As the forced command of a key, it takes LANE from SSH_ORIGINAL_COMMAND.

A file is cut into ranges, and a range into blocks. For each file in its plan, a lane does this:

1. If the receiver may have some of the data, it sends one byte for each of the lane's ranges, to say which.
2. For each such range, the sender describes the blocks, and the receiver answers which of them it has found.
3. The sender sends the blocks of each range, and then a signed checksum of the range.
4. The receiver reads back what it has written, and compares. The last lane to finish a file gives it its name.
"""

import contextlib
import errno
import hashlib
import hmac
import json
import os
import re
import select
import stat
import sys
import time
import zlib
from typing import Any, Dict, Iterator, List, Optional, Tuple

assert sys.platform != "win32"

BLOCK = 64 << 10
ZEROS = bytes(BLOCK)
HELLO = b"\0HPC Ferry's mover 1\0"
# What the sender puts before each piece of the stream.
DATA, ZERO, FOUND, DESCRIPTION, CHECKSUM, GIVE_UP = b"D", b"Z", b"F", b"B", b"C", b"X"
YES, NO = b"y", b"n"
ANCHOR = 32  # the first bytes of a block, by which it is searched for in the old file
DIGEST = 32
STAMP = 24  # the time of the source's last change of any kind, as digits
SEARCH_BYTES = 2 << 20  # on each side of the place where a block is expected
MOST_CANDIDATES = 8
MOST_CHATTER = 64 << 10
SETTLING_SECONDS = 2  # a file that is younger could change without getting another time
LOG_SECONDS = 0.3
TRUST_SECONDS = 0.1  # for how long a look at the plan or at a folder holds
CHANGED = "It has changed since the transfer began."
SOME_FILES_FAILED = 23  # as rsync reports it
FOLDER = os.path.dirname(os.path.abspath(os.fsencode(__file__)))

Span = Tuple[int, int]  # a start and a size


class Stop(Exception):
    """The lane cannot go on."""


class FileProblem(Exception):
    """One file cannot be sent. The lane goes on with the next."""


class File:
    """One line of the plan. `share` says that this lane has every `lanes`-th range, beginning with range `first`."""

    def __init__(self, line: Dict[str, Any]) -> None:
        self.number: int = line["number"]
        self.path: bytes = line["path"].encode("latin-1")
        self.size: int = line["size"]
        self.mtime: int = line["mtime"]
        self.mode: int = line.get("mode", 0)
        self.has_basis: bool = line.get("basis", False)
        self.names: List[List[Any]] = line.get("names", [])  # for each: path, path of its draft, file to replace
        step, first, self.lanes = line.get("share", (self.size or 1, 0, 1))
        self._starts = range(first * step, self.size or 1, step * self.lanes)
        self._step: int = step
        self.range_count = len(self._starts)

    def ranges(self) -> Iterator[Span]:
        return ((start, min(self._step, self.size - start)) for start in self._starts)


def blocks_of(span: Span) -> List[Span]:
    end = span[0] + span[1]
    return [(start, min(BLOCK, end - start)) for start in range(span[0], end, BLOCK)]


def signed(secret: bytes, file: File, span: Span, report: bytes) -> bytes:
    """Only the two ends know the secret, so a host in between cannot change the data unnoticed."""
    return hmac.new(secret, b"%d %d " % (file.number, span[0]) + report, "sha256").digest()


def block_digest(secret: bytes, data: bytes) -> bytes:
    """With the secret in it, a host in between cannot use the receiver's answers to test guesses about its file."""
    return hashlib.sha256(secret + data).digest()


def sample_of(block: Span, data: bytes) -> str:
    """A few of these show later that a draft has not been deleted or cut, and then been begun anew."""
    return f"{block[0]}:{block[1]}:{zlib.crc32(data)}"


def has_facts(status: os.stat_result, size: int, mtime: int) -> bool:
    """The plan has its times from SFTP, which keeps only whole seconds in 32 bits."""
    return status.st_size == size and status.st_mtime_ns // 10**9 % (1 << 32) == mtime


def open_plain_file(path: bytes, flags: int) -> Tuple[int, os.stat_result]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise FileProblem("It is not a plain file.")
    return descriptor, status


def read_at(descriptor: int, start: int, size: int) -> bytes:
    data = os.pread(descriptor, size, start)
    while len(data) < size:
        more = os.pread(descriptor, size - len(data), start + len(data))
        if not more:
            break
        data += more
    return data


def escaped(path: bytes) -> bytes:
    """Escapes a path as rsync does in its log."""
    return re.sub(rb"[^ -\[\]-~]", lambda found: b"\\#%03o" % ord(found.group()), path)


class Lane:
    """What the sender and the receiver have in common."""

    def __init__(self, number: int, settings: Dict[str, Any]) -> None:
        self.number = number
        self.settings = settings
        self.secret = bytes.fromhex(settings["secret"])
        self.has_failures = False
        self.output = os.fdopen(1, "wb", 4 * BLOCK)
        self._input = os.fdopen(0, "rb", 4 * BLOCK)
        self._checked_folder = b""
        self._folder_checked_at = self._plan_checked_at = -1e9
        self._log: List[bytes] = []

    def greet(self) -> None:
        """Skips what a start-up file of the other side's shell has printed."""
        self.output.write(HELLO)
        self.output.flush()
        seen = b""
        while not seen.endswith(HELLO):
            seen += self.take(1)
            if len(seen) > MOST_CHATTER:
                raise Stop("The other side is no mover.")

    def take(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise Stop("The connection has ended too early.")
        self.require_plan()
        return data

    def require_plan(self) -> None:
        """The other side can keep a lane waiting for any time. Once the plan is removed, the lane must do no more."""
        if time.monotonic() - self._plan_checked_at > TRUST_SECONDS:
            if not os.path.exists(os.path.join(FOLDER, b"plan")):
                raise Stop("The transfer has been ended.")
            self._plan_checked_at = time.monotonic()

    def require_real_folder(self, path: bytes) -> None:
        folder = os.path.dirname(path)
        if folder != self._checked_folder or time.monotonic() - self._folder_checked_at > TRUST_SECONDS:
            self._checked_folder, self._folder_checked_at = b"", time.monotonic()
            if os.path.realpath(folder) != folder:
                raise FileProblem("Its folder has become a link.")
            self._checked_folder = folder

    def complain(self, path: bytes, error: Exception) -> None:
        self.has_failures = True
        reason = error.strerror if isinstance(error, OSError) else str(error)
        self.log(b"%s: %s" % (escaped(path), str(reason).encode("ascii", "replace")))

    def log(self, line: bytes) -> None:
        self._log.append(line + b"\n")

    def flush_log(self) -> None:
        lines, self._log = self._log, []
        sys.stderr.buffer.write(b"".join(lines))
        sys.stderr.buffer.flush()

    def move(self, file: File) -> None:
        raise NotImplementedError


class SpeedLimit:
    """The file `limit` holds the bytes per second for all lanes together, or 0. It may change at any time."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self._rate = 0.0
        self._debt = 0.0
        self._since = time.monotonic()
        self._looked_at = -1e9
        self._hang_up = select.poll()
        self._hang_up.register(sys.stdout, 0)  # an error or a hang-up is reported without being asked for

    def pay(self, size: int) -> None:
        self._debt += size
        while True:
            now = time.monotonic()
            if now - self._looked_at >= 1:
                # While the file is being written it is empty, and is then read again for the next block.
                with contextlib.suppress(OSError, ValueError), open(os.path.join(FOLDER, b"limit")) as file:
                    self._rate = int(file.read()) / self._lanes
                    self._looked_at = now
            self._debt = max(self._debt - self._rate * (now - self._since), -0.1 * self._rate) if self._rate else 0
            self._since = now
            if self._debt <= 0:
                return
            if self._hang_up.poll(1000 * min(1, self._debt / self._rate)):
                raise Stop("The connection has ended too early.")


class Sender(Lane):
    def __init__(self, number: int, settings: Dict[str, Any]) -> None:
        super().__init__(number, settings)
        self._limit = SpeedLimit(settings["lanes"])

    def move(self, file: File) -> None:
        has_basis = NO * file.range_count
        if file.has_basis:
            self.output.flush()
            has_basis = self.take(file.range_count)
        descriptor = -1
        try:
            path = os.path.realpath(file.path) if self.settings["follows_links"] else file.path
            self.require_real_folder(path)
            descriptor, before = open_plain_file(path, os.O_RDONLY)
            age = time.time() - before.st_mtime
            if -SETTLING_SECONDS < age < SETTLING_SECONDS:
                time.sleep(SETTLING_SECONDS - age)
            if not has_facts(before, file.size, file.mtime):
                raise FileProblem(CHANGED)
            stamp = b"%*d" % (STAMP, before.st_ctime_ns)
            for place, span in enumerate(file.ranges()):
                digest = self._send_range(descriptor, span, has_basis[place : place + 1] == YES)
                if os.fstat(descriptor).st_ctime_ns != before.st_ctime_ns:
                    raise FileProblem(CHANGED)
                self.output.write(CHECKSUM + stamp + signed(self.secret, file, span, stamp + digest))
        except BrokenPipeError:
            raise
        except (OSError, FileProblem) as error:
            self.complain(file.path, error)
            self.flush_log()
            self.output.write(GIVE_UP)
        finally:
            if descriptor >= 0:
                os.close(descriptor)

    def _send_range(self, descriptor: int, span: Span, has_basis: bool) -> bytes:
        blocks = blocks_of(span)
        found = self._ask_about(descriptor, blocks) if has_basis else b""
        hasher = hashlib.sha256()
        for place, block in enumerate(blocks):
            data = self._read(descriptor, block)
            hasher.update(data)
            if found[place : place + 1] == YES:
                self.output.write(FOUND)
            elif data == ZEROS:
                self.output.write(ZERO)
            else:
                self._limit.pay(len(data))
                self.output.write(DATA + data)
        return hasher.digest()

    def _ask_about(self, descriptor: int, blocks: List[Span]) -> bytes:
        described = [DESCRIPTION]
        for block in blocks:
            data = self._read(descriptor, block)
            described.append(data[:ANCHOR].ljust(ANCHOR) + block_digest(self.secret, data))
        self.output.write(b"".join(described))
        self.output.flush()
        return self.take(len(blocks))

    def _read(self, descriptor: int, block: Span) -> bytes:
        self.require_plan()
        data = read_at(descriptor, *block)
        if len(data) < block[1]:
            raise FileProblem(CHANGED)
        return data


class OldFile:
    """The file that is to be replaced. Blocks of the new file are looked for in it, also if they have shifted."""

    def __init__(self, descriptor: int, secret: bytes) -> None:
        self.descriptor = descriptor
        self._secret = secret
        self._shift = 0
        self._misses = 0

    def find(self, block: Span, anchor: bytes, digest: bytes) -> Optional[bytes]:
        start, size = block
        for shift in {self._shift, 0}:
            data = read_at(self.descriptor, max(0, start + shift), size)
            if len(data) == size and block_digest(self._secret, data) == digest:
                self._misses = 0
                return data
        self._misses += 1
        if self._misses & (self._misses - 1):  # searching is slow, so it is done after 1, 2, 4, 8… misses in a row
            return None
        window_start = max(0, start + self._shift - SEARCH_BYTES)
        window = read_at(self.descriptor, window_start, 2 * SEARCH_BYTES + size)
        place = -1
        for _ in range(MOST_CANDIDATES):
            place = window.find(anchor[:size], place + 1)
            if not 0 <= place <= len(window) - size:
                break
            if block_digest(self._secret, window[place : place + size]) == digest:
                self._shift = window_start + place - start
                self._misses = 0
                return window[place : place + size]
        return None


class Draft:
    """A file under its temporary name. After the first error it does nothing, so that the stream can still be read."""

    def __init__(self, lane: Lane, file: File) -> None:
        self.error: Optional[Exception] = None
        self.stamp = ""
        self._file = file
        self._secret = lane.secret
        self._descriptor = -1
        self._old: Optional[OldFile] = None
        self._may_hold_data = False
        self._sampled: List[Tuple[Span, bytes]] = []  # the first and the latest block that holds data
        lane.require_plan()
        with self._noting_errors():
            lane.require_real_folder(file.path)
            self._descriptor, status = open_plain_file(file.path, os.O_RDWR | os.O_CREAT)
            if status.st_nlink > 1:  # a lane was killed while it gave the file its name
                raise FileProblem("Its temporary file is in use.")
            self._may_hold_data = status.st_size > 0
            if status.st_size != file.size and (status.st_size or file.size >= BLOCK):
                os.ftruncate(self._descriptor, file.size)
        path, _, replaces = file.names[0]
        if file.has_basis and replaces:
            with contextlib.suppress(OSError, FileProblem):
                self._old = OldFile(open_plain_file(path.encode("latin-1"), os.O_RDONLY)[0], lane.secret)

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, FileProblem) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise Stop("The disk is full, or the quota is used up.") from None
            self.error = self.error or error

    def read(self, block: Span) -> bytes:
        if not self.error:
            with self._noting_errors():
                return read_at(self._descriptor, *block)
        return b""

    def write(self, start: int, data: bytes) -> None:
        if self.error or (data == ZEROS and self.read((start, BLOCK)) == ZEROS):  # a hole stays a hole
            return
        with self._noting_errors():
            written = 0
            while written < len(data):
                written += os.pwrite(self._descriptor, data[written:], start + written)

    def read_back(self, block: Span) -> bytes:
        data = self.read(block)
        if self._file.size > BLOCK and data != ZEROS[: block[1]]:
            self._sampled[1:] = [(block, data)]
        return data

    @property
    def samples(self) -> List[str]:
        return [sample_of(block, data) for block, data in self._sampled]

    def has_basis_for(self, span: Span) -> bool:
        """A range that an earlier lane has begun does not begin with a hole."""
        first_bytes = (span[0], min(span[1], 4096))
        return self._old is not None or (self._may_hold_data and bool(self.read(first_bytes).strip(b"\0")))

    def find(self, block: Span, anchor: bytes, digest: bytes) -> bool:
        """Makes sure that the draft has this block, if it can be had without the sender."""
        if self._may_hold_data and block_digest(self._secret, self.read(block)) == digest:
            return True
        with contextlib.suppress(OSError):
            data = self._old.find(block, anchor, digest) if self._old else None
            if data is not None:
                self.write(block[0], data)
                return True
        return False

    def close(self) -> None:
        """Some file systems report a failed write only now."""
        if self._old:
            os.close(self._old.descriptor)
        if self._descriptor >= 0:
            with self._noting_errors():
                os.close(self._descriptor)


class Receiver(Lane):
    def __init__(self, number: int, settings: Dict[str, Any]) -> None:
        super().__init__(number, settings)
        self._old_suffix = settings["old_suffix"].encode("latin-1")
        self._logged_at = time.monotonic()
        self._traffic = 0  # these two count what has not been logged yet
        self._progress = 0

    def greet(self) -> None:
        super().greet()
        if not self._claim(b"claimed-%d" % self.number, "running"):  # otherwise one lane could count as several
            raise Stop("This lane has run already.")

    def move(self, file: File) -> None:
        draft = Draft(self, file)
        try:
            is_whole = self._receive_ranges(file, draft)
        finally:
            draft.close()
        if draft.error:
            self.complain(file.names[0][0].encode("latin-1"), draft.error)
        elif not is_whole:
            self.has_failures = True  # the sender has said why
        else:
            reports = self._reports_of_all_lanes(file, [draft.stamp, *draft.samples])
            if reports:
                self._give_names(file, reports)
        self._report_now_and_then()

    def _receive_ranges(self, file: File, draft: Draft) -> bool:
        has_basis = [False] * file.range_count
        if file.has_basis:
            has_basis = [draft.has_basis_for(span) for span in file.ranges()]
            self._answer(has_basis)
        for span, asks in zip(file.ranges(), has_basis):
            digest = self._receive_range(draft, span, asks)
            if digest is None or not self._comes(CHECKSUM):
                return False
            stamp = self.take(STAMP)
            if hmac.compare_digest(self.take(DIGEST), signed(self.secret, file, span, stamp + digest)):
                draft.stamp = stamp.decode().strip()
            else:
                draft.error = draft.error or FileProblem("The copy's checksum differs from the source's.")
        return True

    def _receive_range(self, draft: Draft, span: Span, has_basis: bool) -> Optional[bytes]:
        """Returns the digest of what the draft then holds, or None if the sender gives the file up."""
        blocks = blocks_of(span)
        if has_basis:
            if not self._comes(DESCRIPTION):
                return None
            self._answer([draft.find(block, self.take(ANCHOR), self.take(DIGEST)) for block in blocks])
        hasher = hashlib.sha256()
        for start, size in blocks:
            kind = self._comes(DATA, ZERO, FOUND)
            if not kind:
                return None
            if kind != FOUND:
                draft.write(start, self.take(size) if kind == DATA else ZEROS[:size])
            hasher.update(draft.read_back((start, size)))
            self._traffic += size if kind == DATA else 0
            self._progress += size
            self._report_now_and_then()
        return hasher.digest()

    def _comes(self, *expected: bytes) -> bytes:
        """Returns the kind of the next piece, or b"" if the sender gives the file up."""
        kind = self.take(1)
        if kind not in expected and kind != GIVE_UP:
            raise Stop("The sender does not follow the plan.")
        return b"" if kind == GIVE_UP else kind

    def _answer(self, answers: List[bool]) -> None:
        self.output.write(b"".join(YES if answer else NO for answer in answers))
        self.output.flush()

    def _report_now_and_then(self) -> None:
        if time.monotonic() - self._logged_at >= LOG_SECONDS:
            self.flush_log()

    def flush_log(self) -> None:
        if self._progress:
            self.log(b"mover progress %d %d" % (self._traffic, self._progress))
        self._traffic = self._progress = 0
        self._logged_at = time.monotonic()
        super().flush_log()

    def _claim(self, name: bytes, note: str) -> bool:
        """Making a link is atomic between the nodes of any cluster, and leaves a note in the same step."""
        try:
            os.symlink(note.encode(), os.path.join(FOLDER, name))
        except FileExistsError:
            return False
        return True

    def _reports_of_all_lanes(self, file: File, own: List[str]) -> List[List[str]]:
        """Returns each lane's stamp and samples, or nothing unless this lane is the last to finish the file.

        Each lane takes the first free ticket. There is one ticket fewer than there are lanes.
        """
        tickets = [b"done-%d-%d" % (file.number, place) for place in range(file.lanes - 1)]
        if any(self._claim(ticket, " ".join(own)) for ticket in tickets):
            return []
        reports = [own]
        for ticket in tickets:
            reports.append(os.readlink(os.path.join(FOLDER, ticket)).decode().split())
            os.unlink(os.path.join(FOLDER, ticket))
        return reports

    def _give_names(self, file: File, reports: List[List[str]]) -> None:
        """The first name comes last, because its draft is what the hard links are made from."""
        problem: Optional[Exception] = None
        try:
            self._seal(file, reports)
        except (OSError, FileProblem) as error:
            problem = error
        self.require_plan()
        for place, (path_text, draft_text, replaces) in reversed(list(enumerate(file.names))):
            path, draft = path_text.encode("latin-1"), draft_text.encode("latin-1")
            try:
                if problem:
                    raise problem
                self.require_real_folder(path)
                if place:
                    os.link(file.path, draft, follow_symlinks=False)
                self._put_in_place(draft, path, replaces)
            except (OSError, FileProblem) as error:
                self.complain(path, error)
                with contextlib.suppress(OSError):
                    os.unlink(draft)
            else:
                self.log(b"mover hpcferry %d 0 %d - %s" % (min(place, 1), file.size, escaped(path)))

    def _seal(self, file: File, reports: List[List[str]]) -> None:
        """Checks the whole draft, and sets its time and mode.

        This follows the close, since parallel file systems set the time again when they flush.
        """
        if len({stamp for stamp, *_ in reports}) > 1:
            raise FileProblem(CHANGED)
        self.require_real_folder(file.path)
        descriptor, status = open_plain_file(file.path, os.O_RDONLY)
        try:
            if status.st_size != file.size:
                raise FileProblem("The copy's size differs from the source's.")
            for sample in (sample for _, *samples in reports for sample in samples):
                start, size, _ = map(int, sample.split(":"))
                if sample != sample_of((start, size), read_at(descriptor, start, size)):
                    raise FileProblem("Its temporary file was removed or changed meanwhile.")
            if any(replaces for _, _, replaces in file.names):  # a crash must not take both the old and the new data
                os.fsync(descriptor)
            with contextlib.suppress(OSError):
                os.utime(descriptor, (file.mtime, file.mtime))
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, file.mode)
        finally:
            os.close(descriptor)

    def _put_in_place(self, draft: bytes, path: bytes, replaces: Optional[List[int]]) -> None:
        """A replaced file is kept under another name. The user's computer removes it, or puts it back."""
        if not (replaces and os.path.lexists(path)):
            if link_or_rename(draft, path):
                os.unlink(draft)
            return
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode) or not has_facts(status, *replaces):
            raise FileProblem("The file at the destination changed while its replacement was on the way.")
        link_or_rename(path, path + self._old_suffix)
        os.rename(draft, path)


def link_or_rename(old: bytes, new: bytes) -> bool:
    """Gives a file a name that must be free. Returns whether the file still has its old name too."""
    try:
        os.link(old, new, follow_symlinks=False)
        return True
    except OSError:  # the name is taken, or the file system has no hard links
        if os.path.lexists(new):
            raise FileProblem("The name is taken.") from None
    os.rename(old, new)
    return False


def main() -> int:
    asked = sys.argv[1] if sys.argv[1:] else os.environ.get("SSH_ORIGINAL_COMMAND", "")
    with open(os.path.join(FOLDER, b"plan"), "rb") as plan:
        settings = json.loads(plan.readline().decode())
        if asked not in [str(number) for number in range(settings["lanes"])]:
            sys.stderr.write("This key can only run a lane of one transfer.\n")
            return 1
        lane: Lane = (Sender if settings["sends"] else Receiver)(int(asked), settings)
        prefix = asked.encode() + b" "
        try:
            lane.greet()
            for line in plan:
                if line.startswith(prefix):
                    lane.move(File(json.loads(line[len(prefix) :].decode())))
            lane.output.flush()
        except (Stop, OSError) as error:
            lane.log(str(error).encode("ascii", "replace"))
            return 1
        finally:
            lane.flush_log()
    return SOME_FILES_FAILED if lane.has_failures else 0


if __name__ == "__main__":
    os._exit(main())  # an ordinary exit would try once more to write to a connection that has gone

"""The commands that this computer runs at a center, before and after the center moves data with curl."""

import re
from dataclasses import dataclass

from hpcferry.model.files.segments import Segment
from hpcferry.ssh.direct.starter import WorkFolder, run_script
from hpcferry.ssh.presigned.reports import Problem, version_in, without_urls
from hpcferry.ssh.presigned.scripts import CurlRequest
from hpcferry.ssh.shell import Shell, quote

TRIAL_DATA = b"the data that is sent"
_REPORT = b'read_reply; %s; echo "$status ${code:--} $words"; echo "${sum%%%% *} $etag"'


@dataclass(frozen=True)
class CurlTools:
    """The commands that compute digests at a center. `md5` is empty where that algorithm is forbidden."""

    sha256: bytes
    md5: bytes
    can_share_curl: bool  # one curl can send many requests, each with its own headers; this needs curl 7.52


@dataclass(frozen=True)
class Reply:
    problem: Problem | None
    sha256: bytes = b""  # of the bytes that were read
    version: bytes = b""


async def curl_tools(shell: Shell) -> CurlTools:
    output = await run_script(
        shell,
        b"""echo "$hasher"
for md5 in 'openssl dgst -md5 -r' md5sum ''; do
  case "$($md5 </dev/null)" in d41d8cd98f00b204e9800998ecf8427e*) break ;; esac
done
echo "$md5"
curl -q --fail-early --version >/dev/null && echo shares""",
    )
    sha256, md5, shares = [*output.split(b"\n"), b"", b""][:3]
    return CurlTools(sha256, md5, bool(md5) and shares == b"shares")


class CurlFolder(WorkFolder):
    """The work folder of a transfer with curl. It must hold the files `requests`, `settings` and `options`."""

    async def has_scripts(self) -> bool:
        return await self._run(b"test -s requests && echo yes") == b"yes\n"

    async def time(self) -> int | None:
        now = (await self._run(b"date +%s")).strip()
        return int(now) if re.fullmatch(rb"\d{1,12}", now) else None

    async def publish_batches(self) -> None:
        """Gives each file new-N the name batch-N in one step, so that no worker reads half of a batch."""
        await self._run(
            b"""for new in new-*; do
  if [ -e "taken-${new#new-}" ]; then rm -f "$new"; else mv -f "$new" "batch-${new#new-}"; fi
done"""
        )

    async def _ask(self, request: CurlRequest, command: bytes, check: bytes = b":") -> Reply:
        start = b". ./requests; me=check sum= request=%s\n" % quote(request.config)
        output = await self._run(start + command + b"\n" + _REPORT % check)
        first, _, second = output.partition(b"\n")
        problem = Problem.parse(without_urls(first) or "000")
        if problem.status != "200":
            return Reply(problem)
        sha256, _, etag = second.partition(b" ")
        is_digest = re.fullmatch(rb"[0-9a-f]{64}", sha256)
        return Reply(None, bytes.fromhex(sha256.decode()) if is_digest else b"", version_in(etag))

    async def contact(self, request: CurlRequest) -> Problem | None:
        """Returns why no server answers the request. Any answer will do, even a refusal."""
        problem = (await self._ask(request, b"send --head --max-time 30 -o /dev/null")).problem
        return None if not problem or problem.http_status else problem

    async def try_upload(self, request: CurlRequest, *, damaged: bool) -> Problem | None:
        """Sends `TRIAL_DATA` just as a part is sent. With `damaged`, the data does not fit its digest."""
        digest_of = TRIAL_DATA.upper() if damaged else TRIAL_DATA
        command = b"""[ -z "$md5" ] || request="$request
$(printf %%s '%s' | content_md5)"
printf %%s '%s' | put %d --max-time 60""" % (digest_of, TRIAL_DATA, len(TRIAL_DATA))
        return (await self._ask(request, command)).problem

    async def digest(self, request: CurlRequest, part: Segment, whole_size: int) -> Reply:
        """Reads a part of an object from the store, and hashes it without storing it."""
        numbers = b"%d %d %d" % (part.start, part.size, whole_size)
        return await self._ask(request, b"sum=$(get %s | $sha256)" % numbers, b"require_range " + numbers)

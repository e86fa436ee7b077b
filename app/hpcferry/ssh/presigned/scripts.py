"""The files in the work folder of a transfer between a center and a store.

A *batch* is a file with the URLs of some parts. Each lane runs a few workers, and each worker takes the next batch that
no other worker has taken. A URL only passes through the shell's own commands and private files, so `ps` never shows it.

Each part ends with one line in the lane's log, "sent ID SHA256 ETAG" or "failed ID STATUS CODE WORDS". A part whose URL
has expired gets no line.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.ssh.shell import quote

TRIES = 7
FIRST_PAUSE_SECONDS = 1  # it doubles with each try
_STALLED_SECONDS = 600  # a store may have to fetch an object from tape
_PLAIN_PATH = re.compile(rb'[^\x00-\x1f\x7f"\\#]+')  # curl, awk and the hashing programs all take these literally

# The file `stop` can be created from any login node. The runner leads a process group, which holds every curl.
RUNNER = b"""lanes=
for n in "$@"; do { sh "lane-$n" >"out-$n" 2>"errors-$n"; echo $? >"status-$n"; } & lanes="$lanes $!"; done
trap '' TERM
tick=0
while :; do
  [ $((tick % 25)) != 0 ] || { date +%s >beat.new && mv beat.new beat; }
  alive=
  for lane in $lanes; do ! kill -0 $lane || alive=1; done
  [ -n "$alive" ] || break
  if [ -e stop ] || [ ! -e runner ]; then
    kill -s TERM -- -$$
    break
  fi
  tick=$((tick + 1))
  sleep 0.2 || sleep 1
done
wait
: >ended
"""

# Functions for one request. `me` tells the files of different workers apart.
REQUESTS = rb"""LC_ALL=C; export LC_ALL; umask 077
. ./settings
tab='	' return=$(printf '\r')
BASE64='function base64(hex,  at, value, bits, text) {
  for (at = 1; at <= 33; at++) {
    value = value * 16 + (at <= 32 ? index("0123456789abcdef", substr(hex, at, 1)) - 1 : 0); bits += 4
    if (bits >= 6) {
      bits -= 6
      text = text substr("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", int(value / 2^bits) + 1, 1)
      value %= 2^bits
    }
  }
  return text "=="
}'

content_md5() { $md5 | awk "$BASE64"'{ printf "header = \"Content-MD5: %s\"\n", base64($1) }'; }

# Sends $request, with the arguments as further options.
send() {
  : >"reply-$me"; : >"body-$me"
  printf '%s\n' "$request" >"request-$me"
  curl -q -K options -K "request-$me" -D "reply-$me" "$@" 2>"said-$me"
  echo $? >"exit-$me"
  : >"request-$me"
}

# Sets $status, $etag, $range, $code and $words from the last request. The status is 000 if it has failed by itself.
read_reply() {
  status=000 etag= range= code=- words= exit=
  while read -r name value; do
    value=${value%"$return"}
    case $name in
      HTTP/*) status=${value%% *} ;;
      [Ee][Tt][Aa][Gg]:) etag=$value ;;
      [Cc]ontent-[Rr]ange:) range=$value ;;
    esac
  done <"reply-$me"
  read -r exit <"exit-$me"; read -r words <"said-$me"
  case $exit:$status:$words in
    22:*"error: "[0-9][0-9][0-9]*) words=${words#*error: }; status=${words%% *} words= ;;
    0:* | *:[45]??:*) ;;
    *) status=000 ;;
  esac
  [ ! -s "body-$me" ] || code=$(sed -n 's/.*<Code>\([A-Za-z]*\)<.*/\1/p' "body-$me" | head -n 1)
}

# Sends its input as a body of $1 bytes. Further arguments are options for curl.
put() { length=$1; shift; send -T - -o "body-$me" -H Expect: -H Transfer-Encoding: -H "Content-Length: $length" "$@"; }

# Writes $2 bytes from the offset $1 to its output. $3 is the size of the whole object.
get() {
  if [ "$2" = "$3" ]; then send --fail --max-filesize "$2"
  else send --fail --max-filesize "$2" --range "$1-$(($1 + $2 - 1))"; fi
}

# Fails the request unless the store has answered with the bytes that `get` has asked for.
require_range() {
  case $exit:$status:$range in
    0:200:* | 63:*) [ "$2" != "$3" ] || [ "$exit" != 0 ] || return 0 ;;
    "0:206:bytes $1-$(($1 + $2 - 1))/$3") status=200; return 0 ;;
    0:2??:*) ;;
    *) return 0 ;;
  esac
  status=changed words=
}
"""

WORKER = rb""". ./requests
note() { printf '%s\n' "$*" >>"log-$lane" || exit; }
may_go_on() { [ ! -e stop ] && [ ! -e given-up ] && [ -e settings ] && [ "$(date +%s)" -lt "$expires" ]; }
read_part() {
  dd if="$path" bs=$block skip=$((start / block)) count=$(((size + block - 1) / block)) 2>"disk-$me" ||
    : >"failed-$me"
}

upload() {
  : >"disk-$me"
  status=unreadable words=
  [ -f "$path" ] && [ ! -h "$path" ] && [ -r "$path" ] || return
  [ $(wc -c <"$path") = "$whole" ] || { status=changed; return; }
  sum=$(read_part | $sha256)
  [ -z "$md5" ] || request="$request
$(read_part | content_md5)"
  if [ -e "failed-$me" ]; then rm -f "failed-$me"; read -r words <"disk-$me"; return; fi
  read_part | put "$size"
  read_reply
  [ ! -e "failed-$me" ] || rm -f "failed-$me"
  [ $(wc -c <"$path") = "$whole" ] || status=changed
}

# The checksum is of the bytes as they come from the store, and not of what the disk has made of them.
download() {
  status=unwritable words=
  [ ! -h "$path" ] || return
  sum=$({ get "$start" "$size" "$whole" | tee /dev/fd/3 |
    dd of="$path" bs=$block seek=$((start / block)) conv=notrunc >/dev/null 2>"disk-$me" || : >"failed-$me"
  } 3>&1 | $sha256)
  read_reply
  require_range "$start" "$size" "$whole"
  if [ -e "failed-$me" ]; then rm -f "failed-$me"; status=unwritable; read -r words <"disk-$me"; fi
}

# Moves one part by itself: ID START SIZE WHOLE_SIZE PATH MD5 REQUEST.
alone() {
  case $finished in *" $1 "*) return ;; esac
  id=$1 start=$2 size=$3 whole=$4 path=$5 try=1 pause=$first_pause
  while may_go_on; do
    request=$7 code=-
    $direction
    case $status:$code in
      200:*) note sent "$id" "${sum%% *}" "$etag"; return ;;
      507:* | *Quota* | *StorageFull | *InsufficientCapacity) try=$tries is_hopeless=1 ;;
      000:* | 429:* | 50[2349]:*) is_hopeless=1 ;;
      408:* | 425:* | 500:* | *:RequestTimeout) is_hopeless= ;;
      *) try=$tries is_hopeless= ;;
    esac
    may_go_on || return
    if [ $try -ge $tries ]; then
      note failed "$id" "$status" "${code:--}" "$words"
      : >"troubled-$lane"
      [ -z "$is_hopeless" ] || { echo "gave up $id" >&2; : >given-up; }
      return
    fi
    sleep $((pause + pause * worker / workers))
    try=$((try + 1)) pause=$((pause * 2))
  done
}

# Many small files share one curl, and so one connection. It ends at the first failure, and `alone` does the rest.
list_file() {
  [ ! -h "$5" ] || return
  [ $direction = download ] || { [ -f "$5" ] && [ -r "$5" ]; } || return
  [ $direction = upload ] || [ -n "$6" ] || return
  printf '%s\n' "$1$tab$3$tab$5$tab$6" "$7" next
}
hash_listed() { awk -F "$tab" 'NF == 4 { print $3 }' "list-$me" | tr '\n' '\0' | xargs -0 $1 2>/dev/null; }
hash_all() { hash_listed "$sha256" >"sha256-$me"; hash_listed "$md5" >"md5-$me"; }
SUMS='FILENAME ~ /^sha256-/ { sha256[substr($0, 67)] = substr($0, 1, 64); next }
  FILENAME ~ /^md5-/ { md5[substr($0, 35)] = substr($0, 1, 32); next }'
together() {
  if [ $direction = upload ]; then hash_all; else : >"md5-$me"; fi
  awk -F "$tab" -v direction=$direction "$BASE64
    $SUMS"'
    FILENAME == "options" { options = options $0 "\n"; next }
    $0 == "next" { next }
    NF != 4 { if (!skips) print; next }
    skips = (direction == "upload" && !($3 in md5)) { next }
    { printf "%s%sfail\ndump-header = \"-\"\n", count++ ? "next\n" : "", options
      printf "write-out = \"\\nhpcferry %s %%{http_code} %%{size_%s}\\n\"\n", $1, direction }
    direction == "download" { printf "output = \"%s\"\n", $3; next }
    { printf "upload-file = \"%s\"\noutput = \"/dev/null\"\nheader = \"Expect:\"\n", $3
      printf "header = \"Content-MD5: %s\"\n", base64(md5[$3]) }
  ' "md5-$me" options "list-$me" >"request-$me"
  curl -q --fail-early -K "request-$me" >"reply-$me" 2>/dev/null
  : >"request-$me"
  [ $direction = upload ] || hash_all
  awk -F "$tab" -v direction=$direction "$SUMS"'
    FILENAME ~ /^list-/ { if (NF == 4) { size[$1] = $2; path[$1] = $3; wanted[$1] = $4 }; next }
    { sub(/\r$/, ""); split($0, word, " ") }
    tolower(word[1]) == "etag:" { etag = word[2] }
    word[1] == "hpcferry" {
      id = word[2]; file = path[id]
      is_right = direction == "upload" || md5[file] == wanted[id] ""
      if (word[3] == 200 && word[4] == size[id] && is_right && (file in sha256)) print id, sha256[file], etag
      etag = ""
    }
  ' "sha256-$me" "md5-$me" "list-$me" "reply-$me" >"sent-$me"
  while read -r id rest; do note sent "$id" "$rest"; finished="$finished$id "; done <"sent-$me"
}

run_batch() {
  finished=' '
  part() { :; }
  file() { list_file "$@"; }
  eval "$batch" >"list-$me"
  if [ -s "list-$me" ] && [ -n "$shares_curl" ] && may_go_on; then together; fi
  : >"list-$me"
  part() { alone "$@"; }
  file() { alone "$@"; }
  eval "$batch"
}

work() {
  me=$lane-$worker number=0
  while [ $number -lt $batches ]; do
    set -C; true 2>/dev/null >"taken-$number"; is_taken=$?; set +C
    if [ $is_taken = 0 ]; then
      batch=$(cat "batch-$number") || : >given-up
      rm -f "batch-$number"
      run_batch
    elif [ ! -e "taken-$number" ]; then
      echo "Nothing can be written into $PWD." >&2
      return
    fi
    number=$((number + 1))
  done
  : >"through-$me"
}

: >>"log-$lane"
worker=0
while [ $worker -lt $workers ]; do work & worker=$((worker + 1)); done
wait
set -- "through-$lane"-*
[ -e "$1" ] && [ $# = $workers ] && [ ! -e given-up ] && [ ! -e stop ] || exit 1
[ ! -e "troubled-$lane" ] || exit 23
"""


@dataclass(frozen=True, slots=True)
class CurlRequest:
    url: str = field(repr=False)
    headers: Mapping[str, str]

    @property
    def config(self) -> bytes:
        """The request as lines of a config file for curl."""
        lines = [("url", self.url), *(("header", f"{name}: {value}") for name, value in self.headers.items())]
        return "\n".join(f'{option} = "{_escaped(value)}"' for option, value in lines).encode()


def _escaped(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", re.sub(r'["\\]', r"\\\g<0>", text))


@dataclass(frozen=True, slots=True)
class PartOrder:
    """One part that the center is to move. `path` is the file at the center, which has `whole_size` bytes."""

    id: int
    segment: Segment
    whole_size: int
    path: bytes
    request: CurlRequest
    md5: str = ""  # for a download: what the whole file's MD5 probably is


def batch_file(orders: Iterable[PartOrder], expires: int) -> bytes:
    """`expires` is the time by the center's clock after which no request may begin."""
    lines = [b"expires=%d\n" % expires]
    for order in orders:
        is_plain_file = order.segment.size == order.whole_size and _PLAIN_PATH.fullmatch(order.path)
        numbers = b"%d %d %d %d" % (order.id, order.segment.start, order.segment.size, order.whole_size)
        words = b" ".join(map(quote, (order.path, order.md5.encode(), order.request.config)))
        lines.append(b"%s %s %s\n" % (b"file" if is_plain_file else b"part", numbers, words))
    return b"".join(lines)


def lane_file(lane: int, workers: int, batches: int, *, uploads: bool) -> bytes:
    direction = b"upload" if uploads else b"download"
    return b"lane=%d workers=%d batches=%d direction=%s\n. ./worker\n" % (lane, workers, batches, direction)


def settings_file(sha256: bytes, md5: bytes, *, shares_curl: bool) -> bytes:
    """`sha256` and `md5` are the commands that compute these digests. `md5` may be empty."""
    lines = b"sha256=%s md5=%s shares_curl=%s\n" % (quote(sha256), quote(md5), b"1" if shares_curl else b"")
    return lines + b"block=%d tries=%d first_pause=%d\n" % (BLOCK, TRIES, FIRST_PAUSE_SECONDS)


def options_file(*, has_ca_file: bool, bytes_per_second: int = 0) -> bytes:
    """Returns the options of every curl. Even curl 7.29, which some centers still run, knows them all."""
    lines = ["silent", "show-error", "globoff", "connect-timeout = 20"]
    lines += ["speed-limit = 1", f"speed-time = {_STALLED_SECONDS}"]
    if has_ca_file:
        lines.append('cacert = "ca.pem"')
    if bytes_per_second:
        lines.append(f"limit-rate = {bytes_per_second}")
    return "".join(f"{line}\n" for line in lines).encode()

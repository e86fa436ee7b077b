"""The names that Windows cannot hold, and the substitutes under which they are stored there.

A forbidden character is stored as U+F000 plus its code. Cygwin, Git Bash and WSL do the same, so they show the true
name. These characters are for private use, so real names hardly ever contain them.
"""

import re

_FIRST_SUBSTITUTE = 0xF000
_NOTHING = chr(_FIRST_SUBSTITUTE)  # it is put after the name of a device
_FORBIDDEN = re.compile(r'[<>:"\\|?*\x01-\x1f]')
_NOT_UTF_8 = re.compile(r"[\udc80-\udcff]")
_BAD_ENDING = re.compile(r"[. ]\Z")
_DEVICE = re.compile(r"\A(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]|conin\$|conout\$)(?= *(\.|\Z))", re.IGNORECASE)
_SUBSTITUTE = re.compile(r"[\uf001-\uf0ff]")


def problem_with(name: bytes) -> str | None:
    """Returns why Windows would refuse or misread `name`, or None if the name is fine."""
    text = _text(name)
    if restored(name) != name:
        return "On Windows, a private-use character in this name stands for another character."
    if _NOT_UTF_8.search(text):
        return "Windows cannot hold a name that is not valid UTF-8."
    if has_forbidden_character(name):
        return 'Windows allows no control characters and none of < > : " \\ | ? * in a name.'
    if _BAD_ENDING.search(text):
        return "Windows allows no dot or space at the end of a name."
    if _DEVICE.match(text):
        return "Windows reserves this name for a device."
    return None


def has_forbidden_character(name: bytes) -> bool:
    """Whether no program can store this name on Windows. Some programs can store the other problematic names."""
    return _FORBIDDEN.search(_text(name)) is not None


def can_substitute(name: bytes) -> bool:
    """Whether the name needs a substitute, and can be told from that substitute again."""
    return (stored := substitute(name)) != name and restored(stored) == name


def substitute(name: bytes) -> bytes:
    """Returns the name under which `name` is stored. Most names stay as they are."""
    if name in (b".", b".."):
        return name
    text = _DEVICE.sub(rf"\1{_NOTHING}", _text(name))
    for pattern in (_FORBIDDEN, _NOT_UTF_8, _BAD_ENDING):
        text = pattern.sub(lambda found: chr(_FIRST_SUBSTITUTE + (ord(found[0]) & 0xFF)), text)
    return text.encode()


def restored(stored: bytes) -> bytes:
    """Returns the name that `stored` is the substitute of. Any other name is returned as it is."""
    if b"\xef" not in stored:  # in UTF-8, every substitute begins with this byte
        return stored

    def original(found: re.Match[str]) -> str:
        return _text(bytes([ord(found[0]) - _FIRST_SUBSTITUTE]))

    name = _SUBSTITUTE.sub(original, _text(stored).replace(_NOTHING, "")).encode("utf-8", "surrogateescape")
    return name if substitute(name) == stored else stored


def restored_path(path: bytes) -> bytes:
    """Turns a path as Windows writes it into a path with forward slashes and true names."""
    path = re.sub(rb"\A//\?/", b"", re.sub(rb"\A//\?/UNC/", b"//", path.replace(b"\\", b"/")))
    return b"/".join(map(restored, path.split(b"/")))


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")

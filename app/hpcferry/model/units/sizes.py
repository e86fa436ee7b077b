"""Sizes as people type them."""

import re

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown

_SIZE = re.compile(r"([0-9]{1,20})(?:([.,])([0-9]{1,20}))?\s*(?:([kmgtp])(i?b?)|b|bytes?)?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Parses a size and returns it in bytes.

    `GB` is decimal; `GiB` and a bare `G` are binary, as in `du` and `quota`.
    """
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise BadInput(f"“{shown(text[:50])}” is not a size.", "Write it like 500 MB, 1.5 GB or 20 GiB.")
    whole, point, fraction, prefix, suffix = match.groups("")
    if point == "," and len(fraction) == 3:
        raise BadInput(f"“{shown(text)}” can be read in two ways.", f"Write {whole}{fraction} or {whole}.{fraction}.")
    base = 1000 if suffix.lower() == "b" else 1024
    unit = base ** ("kmgtp".index(prefix.lower()) + 1) if prefix else 1
    size: int = int(whole + fraction) * unit // 10 ** len(fraction)
    if not size:
        raise BadInput("A size must be more than zero.")
    return size

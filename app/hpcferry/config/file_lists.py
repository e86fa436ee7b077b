"""Reads the list of files that a request names."""

import dataclasses
from pathlib import Path

from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.file_lists import LARGEST_LIST, paths_in_list
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown


def with_list_read(request: Request) -> Request:
    """Returns the request with the paths that its list holds now."""
    if not request.list_file:
        return request
    title = f"The list {shown(request.list_file)}"
    try:
        with Path(request.list_file).expanduser().open("rb") as file:
            data = file.read(LARGEST_LIST + 1)
    except (OSError, RuntimeError) as error:  # RuntimeError is for an unknown ~user
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"{title} cannot be read: {reason}.", "It must be a file on this computer.") from None
    return dataclasses.replace(request, listed=paths_in_list(data, title, request.sources[0]))

"""Recognizes that nobody reads the command's output any more, as after `hpcferry ls | head`."""

import errno
import sys


def is_closed_pipe(error: BaseException) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and not (error.winerror or error.filename):
        return error.errno in (errno.EINVAL, errno.EPIPE)  # Windows usually reports an invalid argument
    return isinstance(error, BrokenPipeError)

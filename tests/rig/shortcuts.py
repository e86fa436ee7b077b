"""Makes small jobs on loopback take the shortcuts that are meant for much data and slow lines."""

import math

from hpcferry.endpoints.sftp.compression import FASTEST_LINE


def always_gain_by_more_logins(patch):
    patch.setattr("hpcferry.endpoints.sftp.more_logins.fills_tcp_window", lambda rate, round_trip: True)
    patch.setattr("hpcferry.endpoints.sftp.more_logins.MEASURING_SECONDS", 0.2)
    patch.setattr("hpcferry.endpoints.sftp.session.QUICK_LOGIN_SECONDS", 60)
    patch.setattr("hpcferry.endpoints.sftp.window.Window.size", 128 << 10)  # so that any file fills the window


def compress_on_any_line(patch):
    for codec in FASTEST_LINE:
        patch.setitem(FASTEST_LINE, codec, math.inf)
    patch.setattr("hpcferry.endpoints.sftp.compression._BLOCKS_OF_A_BUSY_COMPRESSOR", math.inf)


def reuse_files_from(patch, size):
    for module in ("copy.reuse_and_server_copy", "routes.hop.changed_parts"):
        patch.setattr(f"hpcferry.{module}.WORTH_REUSING_BYTES", size)


def take_every_shortcut(patch):
    compress_on_any_line(patch)
    reuse_files_from(patch, 1)
    for module in ("compression", "endpoint"):
        patch.setattr(f"hpcferry.endpoints.sftp.{module}.SMALLEST_BLOCK", 100)
    patch.setattr("hpcferry.copy.one_file.WORTH_CHECKING_EARLY", 0)
    patch.setattr("hpcferry.copy.source.live._WORTH_A_PROOF", 1)
    patch.setattr("hpcferry.copy.batches.FEWEST_FILES", 2)
    patch.setattr("hpcferry.routes.hop.short_pass._ENTRIES_OF_A_SMALL_FOLDER", 0)
    patch.setattr("hpcferry.routes.hop.short_pass._ENTRIES_FOR_ONE_LOOKUP", 0)

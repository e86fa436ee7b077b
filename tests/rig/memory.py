"""The peak memory of a command."""

import subprocess
import sys

from tests.rig.systems import require_linux

# On Linux, a child's peak memory starts at the size of its parent. A small launcher therefore starts the command.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def peak_mib(line, **options):
    """Runs a command, and returns the peak memory of its largest process in MiB. The command must succeed."""
    require_linux("a measure of peak memory")
    return int(subprocess.check_output([sys.executable, "-IS", "-c", _LAUNCHER, *map(str, line)], **options)) / 1024

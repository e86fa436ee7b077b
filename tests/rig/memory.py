"""The peak memory of a command."""

import subprocess
import sys

# Linux starts a child's peak at the size of the process that forked it, so a small one has to do the forking.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def peak_mib(line, **options):
    """Of its largest process. The command must succeed."""
    return int(subprocess.check_output([sys.executable, "-IS", "-c", _LAUNCHER, *map(str, line)], **options)) / 1024

"""Running the system's packaging programs."""

import shutil
import subprocess
from pathlib import Path


class BuildFailed(Exception):
    pass


def run(program: str | Path, *arguments: str | Path) -> str:
    """Runs a program and returns its output. An error does not show the arguments, since some are passwords."""
    if not (found := shutil.which(str(program))):
        raise BuildFailed(f"The program {program} is needed, and was not found.")
    result = subprocess.run([found, *arguments], capture_output=True, text=True, errors="replace")
    if result.returncode:
        output = (result.stdout + result.stderr)[-6000:]
        raise BuildFailed(f"{Path(program).name} failed with status {result.returncode}.\n{output}")
    return result.stdout

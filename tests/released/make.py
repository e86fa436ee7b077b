"""Makes the fixtures of a release, by running that release against the test servers.

    git worktree add ../release COMMIT
    python tests/released/make.py ../release [FIXTURE...]

The archives go into a folder beside this file that is named after the commit. To add a later release, run this on a
checkout of it and commit the new folder. The tests then run on that folder too. If the release stores something new,
first give it a recipe in recipes.py. Never change the archives of an earlier release: they stand for what users have.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main(checkout, names):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()

    if git("status", "--porcelain", "--", "app", "resources"):
        sys.exit(f"{checkout} has changes that are not committed.")
    folder = HERE / git("rev-parse", "HEAD")[:7]
    # The product and the test rig come from the checkout. The recipes come from here.
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join(map(str, (checkout / "app", checkout, HERE.parents[1]))),
        "PYTHONDONTWRITEBYTECODE": "1",
        "LANG": "C.UTF-8",
    }
    line = [sys.executable, HERE / "recipes.py", checkout, folder, *names]
    return subprocess.run(line, env=environment, cwd=checkout, umask=0o022).returncode


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))

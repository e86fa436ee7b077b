import itertools
import os
import random
import subprocess

import pytest

from hpcferry.model.jobs.patterns import Patterns
from tests.rig.trees import write

FILES = ["y.nc", "out/keep", "out/x", "out/d/y.nc", "d/e/y.nc", "d/z", "d/out", ".rc", "d/.ssh/id_1", "a b/#x", "e/e/e"]
PIECES = ["*", "*/", "*.nc", "out", "out/", "/out", "out/**", "out/*", "out/keep", "d/**/y.nc", "**/e", "**", "/.*"]
PIECES += ["/*", "**/.ssh/id_*", "[d-e]", "d/**/", "?", "a b/", "\\#x", "*/*/*"]


@pytest.mark.needs_unix("a git that minds the case of names")
def test_patterns_leave_out_what_git_does(tmp_path):
    top = tmp_path / "top"
    rng = random.Random(1)
    for name in FILES:
        write(top / name)
    git = ["git", f"--git-dir={tmp_path}/git", f"--work-tree={top}"]
    subprocess.run([*git, "init", "-q"], check=True)
    cases = [["*", "!*/", "!*.nc"], ["out/**", "!out/keep"], *([pattern] for pattern in PIECES)]

    def random_pattern(is_first):
        prefix = rng.choice(["", "!"])
        return ("" if is_first else prefix) + rng.choice(PIECES)

    cases += [[random_pattern(is_first=at == 0) for at in range(4)] for _ in range(200)]
    for lines in cases:
        listed = subprocess.check_output(
            [*git, "ls-files", "-oz", *(f"--exclude={pattern}" for pattern in lines)], cwd=top
        )
        patterns = Patterns(lines)
        kept = [
            name
            for name in map(os.fsencode, FILES)
            if not any(
                patterns.cover(path, is_folder=path != name)
                for path in itertools.accumulate(name.split(b"/"), lambda above, part: above + b"/" + part)
            )
        ]
        assert sorted(kept) == sorted(listed.split(b"\0")[:-1]), lines

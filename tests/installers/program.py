"""Running an installed HPC Ferry, on any system."""

import contextlib
import json
import os
import subprocess


class Program:
    """An installed HPC Ferry. The environment `variables` are set only for this program."""

    def __init__(self, path, folder, **variables):
        self.path = path
        self.folder = folder
        self._variables = variables

    def environment(self, **more):
        ours = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        return ours | {name: str(value) for name, value in (self._variables | more).items()}

    @contextlib.contextmanager
    def running(self, *arguments, **variables):
        with (self.folder / "errors").open("wb") as errors:
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors, "encoding": "utf-8"}
            line = [self.path, *map(str, arguments)]
            with subprocess.Popen(line, cwd=self.folder, env=self.environment(**variables), **options) as process:
                try:
                    yield process
                finally:
                    process.terminate()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(30)
                    process.kill()
        assert "Traceback" not in self.errors

    @property
    def errors(self):
        """The standard error output of the last run."""
        return (self.folder / "errors").read_text("utf-8", "replace")

    def __call__(self, *arguments, **variables):
        with self.running(*arguments, **variables) as process:
            output = process.stdout.read()
            assert process.wait() == 0, self.errors + output
        return output

    def events(self, *arguments, **variables):
        return [json.loads(line) for line in self(*arguments, "--json", **variables).splitlines()]

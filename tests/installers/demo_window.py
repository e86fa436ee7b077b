"""Opening the demo's window in an installed HPC Ferry."""

import contextlib
import sqlite3

from tests.rig.center import eventually


@contextlib.contextmanager
def open_demo(program, temp=None, **variables):
    """Starts the demo, and yields its process once both panes have listed their centers.

    `temp` is the folder for temporary files, if the program cannot be given another.
    """
    if not temp:
        temp = variables["TMPDIR"] = program.folder / "temp"
        temp.mkdir()

    def listed():
        assert process.poll() is None, program.errors
        for log in temp.glob("hpcferry-demo-*/settings/journal.sqlite-wal"):
            address = f"{log.with_suffix('.sqlite').as_uri()}?mode=ro"
            with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(address, uri=True)) as journal:
                return {"lakeside", "hilltop"} <= {site for (site,) in journal.execute("SELECT site FROM listings")}
        return False

    with program.running("demo", **variables) as process:
        eventually(listed, 120)
        yield process

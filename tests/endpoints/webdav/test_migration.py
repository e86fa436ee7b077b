"""A WebDAV server as the destination of a migration."""

import pytest

from tests.rig.trees import write
from tests.rig.webdav_faults import contents


@pytest.mark.parametrize("kind", ["apache", "nextcloud"])
def test_a_migration_to_a_server_is_proven_until_a_copy_is_lost(kind, new_dav, ferry, a, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.migration.running._LOOK_SECONDS", 0.01)
    dav, migration = new_dav(kind), ferry.engine.migration
    write(a.root / "one/file")
    write(a.root / "two/file", mode=0o755)
    plan = write(tmp_path / "plan.toml", f'[areas.work]\nsource = "{a.at()}"\ndestination = "dav:/work"\n'.encode())
    migration.open(plan).result(60)
    assert (migration.run().result(60), migration.prove().result(60).doubts) == ([], [])
    assert contents(dav.files / "work") == contents(a.root)
    (dav.files / "work/one/file").unlink()
    assert migration.prove().result(60).doubts

"""DELETE removes a folder with all that is in it. These tests change things at the worst moment."""

import pytest

from hpcferry.model.errors import FileError
from hpcferry.model.files.locations import Location
from tests.rig.http_proxy import Answer
from tests.rig.trees import names, write
from tests.rig.webdav_faults import contents, once

ON_EACH = pytest.mark.parametrize("kind", ["apache", "wsgidav", "rclone", "nextcloud"])


def delete(ferry, name):
    ferry.engine.changes.delete_permanently(Location("dav", b"/"), [name]).result()


def changes(name):
    return lambda request: request.method in ("DELETE", "MOVE") and request.path.rstrip("/").endswith(name)


@ON_EACH
def test_a_file_that_arrives_in_a_folder_that_was_seen_empty_survives(kind, new_dav, ferry):
    dav = new_dav(kind, relayed=True)
    (dav.files / "d").mkdir()
    dav.hand_over()

    def arrive(request):
        write(dav.files / "d/new")

    dav.relay.fault = once(changes("/d"), arrive)
    with pytest.raises(FileError, match="not empty"):
        delete(ferry, b"d")
    assert contents(dav.files) == {"d": None, "d/new": b"data"}


@ON_EACH
def test_a_file_that_has_become_a_folder_is_not_deleted(kind, new_dav, ferry):
    dav = new_dav(kind, relayed=True)
    write(dav.files / "f")
    dav.hand_over()

    def swap(request):
        (dav.files / "f").unlink()
        write(dav.files / "f/inside")
        dav.hand_over()

    dav.relay.fault = once(changes("/f"), swap)
    with pytest.raises(FileError, match="changed"):
        delete(ferry, b"f")
    assert contents(dav.files) == {"f": None, "f/inside": b"data"}


@ON_EACH
def test_a_source_that_is_edited_just_before_a_move_deletes_it_survives(kind, new_dav, ferry, tmp_path):
    dav = new_dav(kind, relayed=True)
    write(dav.files / "f")
    dav.hand_over()

    def edit(request):
        (dav.files / "f").write_bytes(b"edited")

    dav.relay.fault = once(changes("/f"), edit)
    assert "could not be deleted" in ferry.reasons(ferry.move("dav:/f", tmp_path / "in"))[b"f"]
    assert contents(dav.files) == {"f": b"edited"}


def test_a_deletion_that_fails_inside_a_reply_207_is_a_failure(new_dav, ferry):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "d/f")
    dav.relay.fault = lambda request: Answer(207) if request.method == "DELETE" and "/d/f" in request.path else None
    with pytest.raises(FileError):
        delete(ferry, b"d")
    assert names(dav.files / "d") == ["f"]

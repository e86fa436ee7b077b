"""Setting up and seeing S3 stores and WebDAV servers in the window."""

import contextlib
import secrets
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QTabWidget

from hpcferry.config.site_book import SiteBook
from hpcferry.gui.commands import Command
from hpcferry.gui.panes.folder_model import MODIFIED, NAME, PERMISSIONS
from tests.rig.buckets import save_site
from tests.rig.store_servers import KEYS
from tests.rig.trees import write
from tests.rig.user import rows, words
from tests.rig.webdav_servers import WebDavServer


def cell(pane, name, column, role=Qt.ItemDataRole.DisplayRole):
    return pane.table.folder.index(rows(pane).index(name), column).data(role)


def test_a_store_is_added_tested_with_its_secret_and_keeps_that_when_renamed(open_window, store_server, home, tmp_path):
    user = open_window(tmp_path, tmp_path)
    user.window.commands[Command.NEW_SITE].trigger()
    manager = user.dialog()
    manager.form.kind_chooser.setCurrentText("S3")
    manager.form.fields["url"].setText("https://s3.test")
    assert "not encrypted" not in words(manager)
    manager.form.fields["url"].setText(store_server.url)
    assert "This site uses http" in words(manager)
    manager.form.fields["name"].setText("store")
    user.click("Test connection")
    user.until(lambda: "Secret key:" in words(user.dialog()))
    for field, text in zip(user.dialog().findChildren(QLineEdit), KEYS, strict=True):
        field.setText(text)
    user.click("Log in")
    user.until(lambda: "store works" in words(user.dialog()))
    user.dialog().close()
    for name in ("store", "renamed"):
        manager.form.fields["name"].setText(name)
        user.click(manager.save_button)
        user.until(lambda name=name: list(user.window.directory.saved) == [name] and not manager.form.changed)
    user.click("Connect", within=manager)
    user.until(lambda: user.left.shows_buckets)
    assert KEYS[1] not in (home / "sites.toml").read_text()


def test_the_ca_file_has_a_button_that_chooses_it(open_window, tmp_path):
    user = open_window(tmp_path, tmp_path)
    user.window.commands[Command.NEW_SITE].trigger()
    form = user.dialog().form
    form.kind_chooser.setCurrentText("WebDAV")
    next(tabs for tabs in form.findChildren(QTabWidget) if tabs.isVisible()).setCurrentIndex(1)
    user.click("Choose…")
    chooser = user.until(lambda: form.window().findChild(QFileDialog))
    chooser.fileSelected.emit("/etc/center.pem")
    chooser.reject()
    assert form.fields["ca_file"].text() == "/etc/center.pem"


def test_a_preset_for_a_store_asks_for_the_users_part_of_the_url(open_window, home, tmp_path):
    user = open_window(tmp_path, tmp_path)
    user.window.commands[Command.PRESET].trigger()
    user.until(lambda: hasattr(user.dialog(), "center"))
    user.dialog().center.setCurrentText("JASMIN (S3)")
    user.dialog().user.setText("ocean-o")
    user.click("Add")
    user.click("Save")
    user.until(lambda: user.window.directory.saved)
    assert SiteBook(home).find("jasmin-s3").url == "https://ocean-o.s3-ext.jc.rl.ac.uk"


def test_the_chosen_remotes_are_imported_and_the_others_explained(open_window, home, tmp_path):
    store = "[{0}]\ntype = s3\nendpoint = {0}.test\naccess_key_id = ID\nsecret_access_key = hidden\n"
    write(Path.home() / ".rclone.conf", (store.format("one") + store.format("two") + "[<b>]\ntype = drive").encode())
    user = open_window(tmp_path, tmp_path)
    user.window.commands[Command.IMPORT].trigger()
    user.until(lambda: "Only s3 and webdav" in words(user.dialog()))
    assert "no keyring" in words(user.dialog()) and "hidden" not in words(user.dialog())
    user.dialog().findChildren(QCheckBox)[0].setChecked(False)
    user.click("Import 1 site")
    user.until(lambda: "Imported two." in words(user.dialog()))
    assert [site.name for site in SiteBook(home).all()] == ["two"]


def test_a_pane_shows_no_made_up_time_and_explains_an_odd_key(open_window, bucket, tmp_path):
    for key in ("implied/file", "twice", "twice/hidden"):
        bucket.put(key)
    user = open_window(bucket.at(), tmp_path)
    odd = rows(user.left)[-1]
    assert [bool(cell(user.left, name, MODIFIED)) for name in ("implied", "twice", odd)] == [False, True, False]
    assert "twice/hidden" in cell(user.left, odd, NAME, Qt.ItemDataRole.ToolTipRole)
    user.select(user.left, odd)
    assert not user.window.commands[Command.PERMISSIONS].isEnabled()
    user.press("F8")
    assert "Nothing was changed. The key “twice/hidden”" in words(user.left.messages)


def test_a_bucket_is_made_and_deleted_under_its_own_word_and_cannot_be_renamed(open_window, bucket, tmp_path):
    name = f"test-{secrets.token_hex(6)}"
    user = open_window("s3:/", tmp_path)
    user.until(lambda: user.left.shows_buckets)
    user.left.take_focus()
    user.press("F7")
    assert "New bucket at s3" in words(user.dialog())
    user.enter(name)
    user.until(lambda: [entry.name for entry in user.left.table.selected] == [name.encode()])
    assert not any(user.window.commands[command].isEnabled() for command in (Command.RENAME, Command.PERMISSIONS))
    user.press("F8")
    assert f"Delete the bucket “{name}”" in words(user.dialog())
    user.click("Delete")
    user.until(lambda: name not in rows(user.left))


def test_a_webdav_server_has_no_permissions_to_show_or_change(open_window, stack, home, tmp_path):
    apache = stack.enter_context(contextlib.closing(WebDavServer("apache")))
    write(apache.root / "file")
    save_site(home, "dav", type="webdav", url=apache.url)
    user = open_window("dav:/", tmp_path)
    user.select(user.left, "file")
    assert cell(user.left, "file", PERMISSIONS) is None
    enabled = [user.window.commands[command].isEnabled() for command in (Command.PERMISSIONS, Command.RENAME)]
    assert enabled == [False, True]

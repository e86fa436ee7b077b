"""The site manager, bookmarks, and logins that need the user."""

import pytest
from PySide6.QtWidgets import QApplication, QCheckBox, QPushButton

from hpcferry.config.site_book import SiteBook
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.login import secrets_dialog
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import GiveSecrets, Prompt, Secrets, SecretStorage
from hpcferry.model.sites.checks import CheckResult, Finding, Step
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.system.home import prepare
from tests.rig.center import PASSWORD, USER
from tests.rig.ferry import checkpointed
from tests.rig.memory_site import MemoryConnector, MemorySite, Store, add_memory_sites
from tests.rig.trees import MIB, noise, write
from tests.rig.user import rows, words


def add_site(user, /, **fields):
    user.window.commands[Command.NEW_SITE].trigger()
    manager = user.dialog()
    for key, text in fields.items():
        manager.form.fields[key].setText(text)
    return manager


def saved(user):
    return list(user.window.directory.saved)


def edit_site(user, name):
    user.window.commands[Command.SITES].trigger()
    manager = user.dialog()
    user.until(lambda: name in saved(user))
    manager.list.setCurrentRow(user.window.directory.names.index(name))
    return manager


@pytest.fixture
def memory_kind(monkeypatch, home):
    """Registers a second kind of site, and saves one site of that kind under the name "bucket"."""
    add_memory_sites(monkeypatch, home, {"bucket": Store(is_object_store=True)})


def test_a_site_of_another_kind_is_added_reopened_and_tested(memory_kind, open_window, home, tmp_path):
    user = open_window(tmp_path, tmp_path)
    manager = add_site(user, name="mine", host="not.kept.test", vpn="Campus")
    assert manager.form.kind_chooser.isVisible()
    manager.form.kind_chooser.setCurrentText("In memory")
    assert list(manager.form.fields) == ["name", "store", "vpn"]
    manager.form.fields["store"].setText("bucket")
    user.click("Save")
    user.until(lambda: "mine" in saved(user))
    site = SiteBook(home).find("mine")
    assert (site, site.vpn) == (MemorySite("mine", store="bucket"), "Campus")
    user.quit()

    user = open_window(tmp_path, tmp_path)
    form = edit_site(user, "mine").form
    assert form.kind_chooser.currentText() == "In memory"
    texts = {setting: field.text() for setting, field in form.fields.items() if field.isVisible()}
    assert texts == {"name": "mine", "store": "bucket", "vpn": "Campus"}
    assert not form.changed
    user.click("Test connection")
    user.until(lambda: "mine works" in words(user.dialog()))
    lines = words(user.dialog()).splitlines()
    assert "Logged in to memory:bucket." in lines
    assert [step for step in Step if step.title in lines] == [Step.LOGIN]


def test_a_saved_site_can_change_its_kind(memory_kind, open_window, home, tmp_path):
    user = open_window(tmp_path, tmp_path)
    form = edit_site(user, "bucket").form
    form.kind_chooser.setCurrentText("SSH")
    form.kind_chooser.setCurrentText("In memory")
    assert not form.changed
    form.kind_chooser.setCurrentText("SSH")
    user.click("Save")
    user.until(lambda: user.window.directory.saved["bucket"] == SshSite("bucket"))


def test_a_kind_without_a_key_file_is_not_offered_a_new_key(memory_kind, open_window, tmp_path, monkeypatch):
    async def refuse(*_):
        return [Finding(Step.LOGIN, CheckResult.FAILED, "The token has expired.")]

    monkeypatch.setattr(MemoryConnector, "check", refuse)
    user = open_window(tmp_path, tmp_path)
    edit_site(user, "bucket")
    user.click("Test connection")
    user.until(lambda: "the login step failed" in words(user.dialog()))
    buttons = [button.text() for button in user.dialog().findChildren(QPushButton) if button.isVisible()]
    assert sorted(buttons) == ["&Test again", "Close", "Co&py report"]


def test_the_form_keeps_every_setting_of_an_ssh_site(open_window, home, tmp_path):
    site = SshSite(
        "mine",
        host="center.test",
        port=2222,
        transport=Transport.OPENSSH,
        max_channels=3,
        outgoing_ssh=False,
        bookmarks=("/work", "/home"),
        preset="fau",
    )
    prepare(home)
    SiteBook(home).save(site, None)
    form = edit_site(open_window(tmp_path, tmp_path), "mine").form
    assert form.kind_chooser.currentText() == "SSH"
    assert form.site().settings() == site.settings()


def test_add_test_connect_duplicate_and_remove(open_window, a, b):
    user = open_window(b.at(), b.at())
    manager = add_site(user, name="my center", host="127.0.0.1", user=USER, port=f" {a.port}")
    user.click("Save")
    assert "my-center" in words(manager)
    manager.form.fields["name"].setText("mine")
    user.click("Test connection")
    user.until(lambda: "mine works" in words(user.dialog()))
    user.click("Close")
    user.click("Connect")
    user.until(lambda: user.left.location and user.left.location.site == "mine")
    assert a.logins == 1
    user.press("Ctrl+Shift+K")
    user.click(manager.duplicate_button)
    user.click("Save")
    user.until(lambda: saved(user) == ["mine", "mine-2"] and manager.remove_button.isEnabled())
    assert user.window.directory.saved["mine-2"].port == a.port
    user.click(manager.remove_button)
    user.click("Remove")
    user.until(lambda: saved(user) == ["mine"])


@pytest.mark.parametrize(("choice", "expected"), [("Save", ["draft"]), ("Discard", [])])
def test_closing_with_unsaved_changes_asks(open_window, a, choice, expected):
    user = open_window(a.at(), a.at())
    manager = add_site(user, name="draft")
    user.press("Esc")
    user.click(choice)
    user.until(manager.isHidden)
    assert saved(user) == expected


def test_a_failed_test_leads_to_a_new_key_that_works(open_window, a, b):
    a.authorized_keys.write_text("")
    user = open_window(b.at(), b.at())
    add_site(user, name="a")
    user.click("Test connection")
    user.until(lambda: "from=" in words(user.dialog()))
    user.click("Make a new key")
    user.click("Make key")
    user.until(lambda: "ssh-ed25519" in words(user.dialog()))
    user.click("Copy")
    a.authorized_keys.write_text(QApplication.clipboard().text())
    user.until(lambda: saved(user) == ["a"])
    user.click("Test connection")
    user.until(lambda: "a works" in words(user.dialog()))


def test_a_bookmark_is_added_followed_and_removed(open_window, a, b):
    write(a.root / "deep/f")
    user = open_window(a.at("deep"), b.at())
    menu = user.left.bookmark_button.choices

    def choose(text):
        user.click(user.left.bookmark_button)
        action = next(action for action in menu.actions() if text in action.text())
        menu.close()
        action.trigger()

    choose("Bookmark this")
    user.until(lambda: saved(user) == ["a"])
    user.press("Backspace")
    user.until(lambda: rows(user.left) == ["deep"])
    choose("deep")
    user.until(lambda: rows(user.left) == ["f"])
    choose("Remove this")
    user.until(lambda: not user.window.directory.saved["a"].bookmarks)


def test_a_broken_sites_file_is_reported(open_window, home, tmp_path):
    write(home / "sites.toml", b"[sites.x\n")
    user = open_window(tmp_path, tmp_path)
    assert "line 1" in user.until(lambda: words(user.window.lower_panel.banner))


@pytest.mark.parametrize("keeping", list(SecretStorage))
def test_the_login_dialog_says_what_becomes_of_a_secret(open_window, tmp_path, keeping):
    user = open_window(tmp_path, tmp_path)
    answers = []
    dialog = secrets_dialog(user.window, GiveSecrets("long_name_" * 12, (Prompt("Secret:"),), keeping=keeping))
    dialog.ask(answers.append)
    assert dialog.heading.minimumSizeHint().width() < dialog.heading.width()
    assert dialog.findChild(QCheckBox).isVisible() == (keeping is SecretStorage.KEYRING)
    assert ("when HPC Ferry quits" in words(dialog)) == (keeping is SecretStorage.UNTIL_QUIT)
    if keeping is SecretStorage.KEYRING:
        user.click("Remember")
    user.click("Log in")
    assert answers == [Secrets(("",), remember=keeping is SecretStorage.KEYRING)]


def test_a_login_that_nobody_answers_waits_behind_a_button(open_window, centers, b, home, monkeypatch):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB}, sshd="PasswordAuthentication yes")
    write(a.root / "big", noise(4 * MIB))
    user = open_window(a.at(), b.at())
    user.drag("big", user.left, user.right)
    user.until(lambda: checkpointed(home))
    a.authorized_keys.write_text("")
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.ssh.prompter.ANSWER_SECONDS", 0.3)
        a.drop_connections()
        a.set_faults()
        user.until(lambda: "nobody answered" in words(user.window.lower_panel.banner))
    user.click("Log in now", within=user.window.lower_panel.banner)
    user.dialog()
    user.enter(PASSWORD)
    user.job(1, JobState.DONE)
    assert user.window.lower_panel.banner.isHidden()

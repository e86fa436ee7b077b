"""Tests the migration wizard, from its first page to its last page, Proof."""

import dataclasses
import itertools
import random

import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPushButton

from hpcferry.config.site_book import SiteBook
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.treemap import squarify
from hpcferry.gui.tables import Table
from hpcferry.gui.transfers.job_row import status_text
from hpcferry.model.events import JobChanged, MigrationStep, NeedNetwork
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState, JobStatus, Progress
from hpcferry.model.migration.survey import Hint
from hpcferry.model.sites.ssh import SshSite
from hpcferry.system.home import prepare
from tests.gui.test_screens import faults_in
from tests.rig.account import FILES, checked_by_manifest, fill_account
from tests.rig.buckets import save_site
from tests.rig.direct import Cluster
from tests.rig.networks import Networks
from tests.rig.trees import LONG_AGO, MIB, drafts, names, snapshot, write
from tests.rig.user import words

TIMEOUT_SECONDS = 60 + FILES // 50


@pytest.fixture(autouse=True)
def short_measurements(monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.sftp.speed_test.SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr("hpcferry.migration.centers.PAUSE_SECONDS", 0.05)


def open_wizard(user):
    user.press("Ctrl+Shift+M")
    wizard = user.until(lambda: user.window.stage.wizard)
    user.until(lambda: wizard.isEnabled())
    return wizard


def choose(user, box, text):
    user.until(lambda: box.findText(text) >= 0)
    box.activated.emit(box.findText(text))


def next_page(user, wizard):
    user.click(wizard.next_button)
    user.until(lambda: not wizard.guide.busy, TIMEOUT_SECONDS)
    QApplication.processEvents()  # a layout shows new widgets only in the next pass of the event loop
    return wizard.page


def begin(user):
    wizard = open_wizard(user)
    choose(user, wizard.page.old, "a")
    user.until(lambda: wizard.guide.plan.old_sites)
    choose(user, wizard.page.new, "b")
    user.until(lambda: wizard.guide.plan.new_site)
    wizard.page.old.setFocus()
    user.press("Down")
    assert wizard.page.old.view().isVisible()
    wizard.page.old.hidePopup()
    user.press("Tab", "Tab")
    user.enter("soon")
    assert "not a day" in words(wizard)
    user.enter(" 15.03.2999 ")
    assert wizard.page.closes.field.text() == "15 March 2999"
    assert wizard.messages.isHidden()
    user.press("Tab", "Tab")
    assert wizard.page.new.hasFocus()
    user.until(lambda: str(wizard.guide.plan.closes) == "2999-03-15")
    return wizard


def follow_prompts(user, net):
    """Switches the network whenever the program asks for it, and accepts the dialogs that propose a hop's loads."""

    def happened(event):
        if isinstance(event, NeedNetwork) and event.site:
            net.switch(event.site)
        elif isinstance(event, MigrationStep) and event.needs:
            net.switch(event.needs)
        for dialog in user.window.findChildren(DecisionDialog):
            if dialog.isVisible():
                next(button for button in dialog.findChildren(QPushButton) if button.isDefault()).click()

    user.window.bridge.happened.connect(happened)


@pytest.mark.timeout(10 * TIMEOUT_SECONDS)
@pytest.mark.parametrize("route", [Route.STREAM, Route.HOP], ids=lambda route: route.value)
def test_an_account_is_migrated_with_a_restart_midway(open_window, centers, home, quick_probes, route):
    net = Networks(centers, home)
    a = net.a
    b = net.b
    fill_account(a)
    write(b.home / ".profile", f"export WORK={b.root}".encode())
    write(home / "settings.toml", f'[cache]\nlimit = "{max(6 * MIB, 5000 * FILES)} B"'.encode())
    net.switch("a" if route is Route.HOP else "ab")
    user = open_window()
    follow_prompts(user, net)
    wizard = begin(user)
    page = next_page(user, wizard)
    assert [hint for hint, box in page.offers.items() if box.isVisible()] == [
        Hint.CACHE,
        Hint.ENVIRONMENT,
        Hint.CORE_DUMP,
        Hint.STALE,
    ]
    user.click(page.offers[Hint.CACHE])
    page.tree.rows["a-work", b"run/core.4711"].setCheckState(0, Qt.CheckState.Unchecked)
    user.until(lambda: [part.leave_out for part in wizard.guide.plan.parts] == [(b".cache",), (b"run/core.4711",)])
    next_page(user, wizard)
    user.until(lambda: "could not find out whether a quota" in words(wizard.page))
    page = next_page(user, wizard)
    assert page.advice.options[0].route is route and page.choices[route].isChecked()
    user.until(lambda: not list(faults_in(user.window)))

    sent = []

    def record_bytes_sent(event):
        if isinstance(event, JobChanged) and event.status.request.action is Action.SYNC:
            sent.append(event.status.progress.bytes_done)

    user.window.bridge.happened.connect(record_bytes_sent)
    user.click(next_page(user, wizard).button)
    user.until(lambda: any(sent), TIMEOUT_SECONDS)
    user.quit()
    user = open_window()
    follow_prompts(user, net)
    wizard = open_wizard(user)
    assert wizard.page.title == "Run"
    if not wizard.guide.busy and wizard.guide.progress.run_open:  # the program quit between two jobs
        wizard.page.button.click()
    user.until(lambda: wizard.guide.progress.runs and not wizard.guide.busy, 3 * TIMEOUT_SECONDS)
    user.click(next_page(user, wizard).button)
    user.until(lambda: wizard.guide.progress.verdict, 3 * TIMEOUT_SECONDS)
    user.until(lambda: "Safe to leave" in words(wizard.page))

    expected = snapshot(a.root)
    del expected[b"/run/core.4711"]
    assert snapshot(b.root / "from-a-work") == expected
    assert len(checked_by_manifest(b)) == FILES + 12
    assert names(b.home / "from-a-home-dotfiles") == [".bashrc", ".profile", ".ssh"]
    assert drafts(b.root) == drafts(b.home) == drafts(a.home) == []
    print(f"{len(net.visits)} visits")


def test_a_place_is_checked_as_it_is_chosen_and_a_workspace_can_be_allocated(open_window, a, centers, monkeypatch):
    monkeypatch.setattr("hpcferry.model.migration.survey.MANY_FILES", 100)
    b = centers.start("b", kind=Cluster)
    fill_account(a, 200)
    (a.root.parent / "tape").mkdir()
    write(a.home / ".profile", f"export WORK={a.root} ARCHIVE={a.root.parent}/tape".encode())
    write(b.home / ".profile", f"export PATH={b.bin}:$PATH".encode())
    listing = f"id: $1\\n  workspace directory : {b.root}\\n  expiration date : Fri Mar  5 09:30:00 2100\\n"
    write(b.bin / "ws_allocate", f'#!/bin/sh\nprintf "{listing}" >{b.bin}/list'.encode(), mode=0o755)
    write(b.bin / "ws_list", f"#!/bin/sh\ncat {b.bin}/list".encode(), mode=0o755)
    write(b.bin / "lfs", b"#!/bin/sh\necho ' /lustre 0 1000 0 - 5 0 0 -'", mode=0o755)
    user = open_window()
    wizard = begin(user)
    assert "On tape" in next_page(user, wizard).tree.rows["a-archive", b""].text(4)
    assert list(wizard.guide.progress.surveys) == ["a-home", "a-work"]
    page = next_page(user, wizard)
    user.until(lambda: "only 1.0 MB is left of your quota" in words(page))
    user.click(page.allocate_button)
    user.click("Allocate")
    user.until(lambda: len(wizard.guide.progress.areas) == 2 and not wizard.guide.busy)
    card = page.cards["a-work"]
    card.path.selectAll()
    card.path.insert(f"{b.root}/mine ")
    card.path.editingFinished.emit()
    user.until(lambda: "Workspace migration expires on 2100-03-05" in words(card))
    user.click(card.archives[b"stations/0"])
    user.until(lambda: wizard.guide.plan.parts[1].archives == (b"stations/0",))
    next_page(user, wizard)
    user.click(next_page(user, wizard).button)
    user.until(lambda: "Nothing was copied" in words(wizard.messages))
    assert wizard.messages.button.text() == "Copy anyway"
    assert names(b.root) == []
    assert drafts(a.root) == []
    assert not user.window.commands[Command.DELETE].isEnabled()


def open_plan(open_window, home, a, b):
    """Opens the wizard on a plan with one area, and goes to the Survey page."""
    prepare(home)
    plan = f'version = 1\n[areas.work]\nsource = "{a.at()}"\ndestination = "{b.at("work")}"'
    write(home / "migrations/plan-1.toml", plan.encode())
    user = open_window()
    wizard = open_wizard(user)
    next_page(user, wizard)
    return user, wizard


def press_on_page(user, wizard, title):
    """Goes to the Run or the Proof page, and waits for the work that its main button starts."""
    wizard.steps.setCurrentRow([page.title for page in wizard.pages].index(title))
    user.click(wizard.page.button)
    user.until(lambda: not wizard.guide.busy)
    return wizard.page


def test_link_targets_are_added_or_dismissed_singly_or_all_at_once(open_window, home, a, b, tmp_path):
    for name in ("<b>one", "three", "two", "zero "):
        (a.root / name).symlink_to(write(tmp_path / "lustre" / name / "file").parent)
    user, wizard = open_plan(open_window, home, a, b)
    link = wizard.page.tree.rows["work", b"two"]
    assert link.text(0) == f"two → {tmp_path}/lustre/two"
    assert link.text(1) == ""
    assert "Links lead to 4 locations" in words(wizard.page)
    user.click(wizard.page.links_button)
    table = user.dialog().table
    user.click("Do not copy")
    user.until(lambda: table.rows[0].is_dismissed)
    table.selectRow(1)
    user.click("Add")
    user.until(lambda: "a-three" in wizard.guide.progress.surveys and not wizard.guide.busy)
    assert [row.is_dismissed for row in table.rows] == [True, False, False]
    user.click("Copy none")
    user.until(lambda: "You chose not to copy 3 locations" in words(wizard.page))
    (a.root / "new").symlink_to(write(tmp_path / "project/file"))
    wizard.guide.engine.survey(find=False, again=True)
    user.click("Add all")
    user.until(lambda: [part.name for part in wizard.guide.plan.parts] == ["work", "a-three", "a-project"])


def test_deleted_files_and_changed_copies_are_shown_and_confirmed_without_a_new_check(open_window, home, a, b):
    for name in ("kept", "edited", "old/file"):
        write(a.root / name)
    user, wizard = open_plan(open_window, home, a, b)
    press_on_page(user, wizard, "Run")
    (a.root / "old/file").unlink()
    page = press_on_page(user, wizard, "Run")
    assert page.cards["work"].state.text() == "Files are gone at the old center"
    assert page.losses_button.isVisible()
    write(b.root / "work/edited", b"", mtime=LONG_AGO + 60)
    page = press_on_page(user, wizard, "Proof")
    user.until(lambda: "Not safe to leave yet" in words(page) and "(1 now empty), and not confirmed" in words(page))
    jobs = set(wizard.guide.jobs)
    user.click(page.losses_button)
    assert [loss.path for _, loss in user.dialog().findChild(Table).rows] == [b"old"]
    user.click("Confirm")
    user.until(page.losses_button.isHidden)
    user.click(page.copies_button)
    assert [str(copy.place) for copy in user.dialog().findChild(Table).rows] == [b.at("work/edited")]
    user.click("Confirm")
    user.until(lambda: "Safe to leave" in words(page))
    user.until(lambda: "1 copy changed at the new center (1 now empty), as you confirmed" in words(page))
    assert set(wizard.guide.jobs) == jobs


def test_the_run_is_called_complete_only_while_the_current_plan_has_arrived(open_window, home, a, b):
    complete = "Everything that you chose has been copied"
    write(a.root / "file")
    write(a.root / "later/file")
    user, wizard = open_plan(open_window, home, a, b)
    wizard.page.tree.rows["work", b"later"].setCheckState(0, Qt.CheckState.Unchecked)
    user.until(lambda: wizard.guide.plan.parts[0].leave_out)
    page = press_on_page(user, wizard, "Run")
    assert page.overview.title.text() == complete
    assert "1 item left out" in words(page)
    assert user.window.lower_panel.isHidden()

    wizard.guide.change_part("work", lambda part: dataclasses.replace(part, leave_out=()))
    user.until(lambda: page.overview.title.text() == "The plan has changed")
    write(b.root / "work/later", b"a file where the folder belongs")
    press_on_page(user, wizard, "Run")
    assert page.overview.title.text() == "Some data may not have arrived"
    assert user.window.lower_panel.isVisible()

    (b.root / "work/later").unlink()
    press_on_page(user, wizard, "Run")
    assert page.overview.title.text() == complete
    (b.root / "work/file").unlink()
    press_on_page(user, wizard, "Proof")
    wizard.back_button.click()
    assert page.overview.title.text() == "The proof has found problems"


def test_the_site_manager_makes_a_site_from_a_preset_and_keeps_that_through_edits(open_window, home):
    prepare(home)
    SiteBook(home).save(SshSite("fau", host="mine.example"), None)
    user = open_window()
    user.window.commands[Command.SITES].trigger()
    manager = user.dialog()
    user.click(manager.preset_button)
    dialog = user.until(lambda: manager.findChild(DecisionDialog))
    dialog.center.setCurrentText("NHR@FAU")
    assert "https://doc.nhr.fau.de" in words(dialog) and "not been tried" in words(dialog)
    dialog.user.setText(" u123 ")
    user.click("Add", dialog)
    user.until(lambda: manager.form.fields["name"].text() == "fau-2")
    manager.form.fields["vpn"].setText("Campus")
    user.click(manager.save_button)
    site = user.until(lambda: SiteBook(home).find("fau-2"))
    assert site.host == "csnhr.nhr.fau.de"
    assert site.user == "u123"
    assert site.preset == "fau"


def test_a_pane_offers_the_storage_areas_and_the_speed_test_plots_both_sites(open_window, a, b):
    write(a.home / ".profile", f"export SCRATCH={a.root}".encode())
    user = open_window("a:~", b.at())
    user.click(user.left.bookmark_button)
    menu = user.left.bookmark_button.choices
    matches = user.until(lambda: [action for action in menu.actions() if action.text().startswith("Scratch, purged")])
    matches[0].trigger()
    menu.close()
    user.until(lambda: user.left.location.path == bytes(a.root))
    user.window.commands[Command.SPEED_TEST].trigger()
    button = user.dialog().button
    user.click(button)
    assert button.text() == "&Stop"
    user.until(lambda: "The bottleneck is" in words(user.dialog()))
    assert len(user.dialog().plot.speeds.measures) == 16
    assert names(a.root) == []
    assert names(b.root) == []


def test_tiles_have_areas_like_their_sizes_and_do_not_overlap():
    sizes = sorted((random.Random(seed).randrange(1, 1000) for seed in range(30)), reverse=True)
    room = QRectF(5, 5, 400, 200)
    tiles = list(squarify(sizes, 20_000, room))
    assert [tile.width() * tile.height() / 4 for tile in tiles] == pytest.approx(sizes)
    inner = [tile.adjusted(0.01, 0.01, -0.01, -0.01) for tile in tiles]
    assert all(map(room.contains, inner)) and not any(a.intersects(b) for a, b in itertools.combinations(inner, 2))


def test_a_job_whose_turn_has_not_come_is_not_called_paused():
    request = Request(Action.SYNC, "a", (b"/work",), Location("b", b"/work"), migration="m")
    queued = JobStatus(1, request, JobState.PAUSED, 0, Progress())
    assert status_text(queued) == "Waits for its turn in the migration"
    assert status_text(dataclasses.replace(queued, progress=Progress(files_total=2))).startswith("Paused · ")


def test_the_first_page_lists_the_steps_for_the_kind_of_the_new_account(open_window, home):
    save_site(home, "store", type="s3", url="https://127.0.0.1:1")
    save_site(home, "cloud", type="webdav", url="https://127.0.0.1:1")
    user = open_window()
    wizard = open_wizard(user)
    for site, step in (("store", "Get an access key"), ("cloud", "make an app password")):
        choose(user, wizard.page.new, site)
        user.until(lambda step=step: step in words(wizard))
        assert "public key" not in words(wizard)


def test_both_sites_can_be_added_on_the_first_page(open_window, home):
    user = open_window()
    wizard = open_wizard(user)
    user.click(wizard.page.add_old_button)
    form = user.dialog().form
    form.fields["name"].setText("old")
    form.fields["host"].setText("127.0.0.1")
    user.click("Add")
    user.until(lambda: wizard.guide.plan.old_sites == ("old",))
    user.click(wizard.page.add_new_button)
    dialog = user.dialog()
    user.click("Fill in from a preset")
    presets = user.until(lambda: dialog.findChild(DecisionDialog))
    presets.center.setCurrentText("DKRZ")
    presets.user.setText("k123456")
    user.click("Add", presets)
    user.until(lambda: dialog.form.fields["name"].text() == "dkrz")
    dialog.form.fields["name"].setText("old")
    user.click("Add", dialog)
    user.until(lambda: "There is a site old already" in words(dialog))
    dialog.form.fields["name"].setText("new")
    user.click("Add", dialog)
    user.until(lambda: wizard.guide.plan.new_site == "new" and "lfsquota.sh" in words(wizard.page))
    assert (SiteBook(home).find("old").host, SiteBook(home).find("new").preset) == ("127.0.0.1", "dkrz")


def test_the_direct_route_is_tried_and_the_proof_says_what_is_left_to_do(open_window, home, centers):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "job.sh", f"cd {a.root}".encode())
    user, wizard = open_plan(open_window, home, a, b)
    next_page(user, wizard)
    page = next_page(user, wizard)
    assert "a reaches b" in words(page)
    user.click(page.choices[Route.DIRECT])
    user.until(lambda: wizard.guide.plan.route is Route.DIRECT)
    for center in (a, b):
        center.wrap("ssh", "echo 'ssh: connect to host x: No route to host' >&2; exit 255")
    user.click("Test the routes again", page)
    user.until(lambda: "a cannot reach b" in words(page) and "Choose another route" in words(page))
    assert not page.choices[Route.DIRECT].isEnabled()
    QTest.mouseClick(page.choices[Route.STREAM].parentWidget(), Qt.MouseButton.LeftButton)  # the card around it
    user.until(lambda: wizard.guide.plan.route is Route.AUTO)
    press_on_page(user, wizard, "Run")
    page = press_on_page(user, wizard, "Proof")
    user.until(lambda: "Arrived and verified\n1 file" in words(page) and "old paths in 1 script" in words(page))

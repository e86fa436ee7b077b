"""On a laptop's screen, what matters stays in view."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication, QMenu, QToolBar

from hpcferry.gui.commands import Command
from hpcferry.gui.panes.folder_model import GROUP, MODIFIED, NAME, PERMISSIONS
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import MIB, noise, write


def open_on_a_run(open_window, tmp_path):
    write(tmp_path / "from/run/file")
    write(tmp_path / "from/notes")
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.window.resize(1200, 640)
    return user


def test_the_details_of_a_job_fit_below_the_panes(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    for _ in ("open", "close"):
        user.window.commands[Command.MIGRATE].trigger()
    user.drag("run", user.left, user.right)
    row = user.job(1, JobState.DONE)
    user.click(row.details_button)
    table, jobs = user.details.table, user.window.lower_panel.jobs
    user.until(lambda: table.viewport().height() >= 5 * table.verticalHeader().defaultSectionSize())
    user.window.lower_panel.banner.show_warning("This takes some of the room.")
    user.until(lambda: user.window.rect().contains(table.mapTo(user.window, table.rect().bottomLeft())))
    user.window.resize(720, 640)
    user.until(jobs.isHidden)
    user.click(user.details.close_button)
    assert jobs.isVisible() and row.details_button.hasFocus()
    user.click(row.details_button)
    assert user.window.height() == 640

    user.drag("notes", user.left, user.right)
    user.job(2, JobState.DONE)
    user.until(lambda: not user.details)


def test_a_folder_that_is_kept_up_to_date_stays_above_finished_jobs(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    user.select(user.left, "run")
    user.press("Shift+F9")
    watching = user.job(1, JobState.WAITING)
    user.drag("notes", user.left, user.right)
    finished = user.job(2, JobState.DONE)
    user.until(lambda: watching.y() < finished.y())
    assert watching.cancel_button.toolTip().startswith("Stop keeping up to date")
    user.click(watching.details_button)
    user.until(lambda: len(user.details.table.rows) == 1)


def test_a_job_that_waits_for_a_site_shows_its_waiting_files_and_can_try_now(open_window, centers, tmp_path):
    center = centers.start("far", link=(1, 1000), faults={"hold_writes_from": MIB})
    write(tmp_path / "from/run/file", noise(3 * MIB))
    user = open_window(tmp_path / "from", center.at())
    user.drag("run", user.left, user.right)
    user.until(lambda: user.job(1, JobState.RUNNING).status.progress.bytes_done)
    center.cut_off(True)
    center.set_faults()
    row = user.job(1, JobState.WAITING)
    assert row.try_button.isVisibleTo(row)
    assert not row.resume_button.isVisibleTo(row)
    row.chosen.emit()
    assert user.details.tabs.tabText(user.details.tabs.currentIndex()).startswith("Waiting")
    center.cut_off(False)
    row.try_button.click()
    user.job(1, JobState.DONE)


def test_a_narrow_pane_gives_up_columns_to_keep_names_readable(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    table = user.left.table
    user.window.resize(860, 640)
    user.until(lambda: table.isColumnHidden(PERMISSIONS) and table.columnWidth(NAME) > 150)
    table.show_owners(True)
    user.until(lambda: table.isColumnHidden(MODIFIED) and table.columnWidth(NAME) > 150)
    assert not table.isColumnHidden(GROUP)
    user.window.resize(1900, 640)
    user.until(lambda: not table.horizontalHeader().hiddenSectionCount())


def test_a_narrow_toolbar_keeps_all_its_buttons(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    toolbar = user.window.findChild(QToolBar)
    last = toolbar.widgetForAction(user.window.commands[Command.FIND])
    user.window.resize(720, 640)
    user.until(lambda: last.toolButtonStyle() is Qt.ToolButtonStyle.ToolButtonIconOnly and last.isVisible())
    user.window.resize(1400, 640)
    user.until(lambda: last.toolButtonStyle() is Qt.ToolButtonStyle.ToolButtonTextBesideIcon)


def test_a_right_click_offers_only_what_can_be_done(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    for name, can_be_viewed in (("run", False), ("notes", True)):
        user.select(user.left, name)
        user.left.table.menu_wanted.emit(QPoint(50, 50))
        menu = user.until(QApplication.activePopupWidget)
        assert user.window.commands[Command.COPY] in menu.actions()
        assert (user.window.commands[Command.VIEW] in menu.actions()) == can_be_viewed
        in_submenus = [action for submenu in menu.findChildren(QMenu) for action in submenu.actions()]
        assert {user.window.commands[Command.WATCH], user.window.commands[Command.PERMISSIONS]} <= set(in_submenus)
        assert len([action for action in menu.actions() if not action.isSeparator()]) <= 12
        menu.close()


def test_a_message_leaves_the_rows_of_a_pane_where_they_are(open_window, tmp_path):
    user = open_on_a_run(open_window, tmp_path)
    top = user.left.table.y()
    user.left.open_path(b"/no/such/folder")
    user.until(lambda: user.left.messages.isVisible() and user.left.messages.y() > user.left.table.geometry().bottom())
    assert user.left.table.y() == top

"""Finding the files behind a URL, and each way to log in."""

import logging
import subprocess
import sys

import pytest

from hpcferry.endpoints.webdav.urls import followed, is_same_server
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.window import Window
from hpcferry.model.errors import Denied, LoginFailed
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import LogInWithBrowser, Secrets
from hpcferry.model.sites.checks import CheckResult
from hpcferry.model.sites.kinds import site_from
from tests.rig.buckets import save_site
from tests.rig.ferry import NOBODY_THERE
from tests.rig.http_proxy import Answer
from tests.rig.terminal import Terminal
from tests.rig.trees import names, write
from tests.rig.user import User, rows
from tests.rig.webdav_faults import contents, destination_of, once
from tests.rig.webdav_mocks import APP_PASSWORD, TOKEN, basic
from tests.rig.webdav_servers import PASSWORD, USER


@pytest.fixture
def save(home):
    return lambda url, **settings: save_site(home, "dav", type="webdav", url=url, **settings)


@pytest.fixture
def cloud(new_dav):
    dav = new_dav("nextcloud")
    write(dav.files / "My photos/cat.jpg")
    return dav


def listed(ferry, place="dav:"):
    return sorted(entry.name.decode() for entry in ferry.list(place).entries)


def test_a_password_is_asked_for_only_if_the_server_wants_one_and_again_if_it_is_wrong(new_dav, save, ferry):
    dav = new_dav("apache")
    write(dav.files / "f")
    assert (listed(ferry), ferry.questions) == (["f"], [])
    save(f"{dav.server.private_url}/{dav.files.name}")
    ferry.answers = [Secrets((USER, "wrong")), Secrets((USER, PASSWORD))]
    assert listed(ferry) == ["f"]
    assert "does not accept the user or the password" in ferry.questions[1].problem
    ferry.engine.disconnect_site("dav").result()
    assert (listed(ferry), len(ferry.questions)) == (["f"], 2)


def test_tls_needs_a_trusted_certificate(new_dav, save, ferry, run):
    dav = new_dav("apache")
    url = f"{dav.server.tls_url}/{dav.files.name}"
    save(url)
    with pytest.raises(LoginFailed, match="not trusted"):
        listed(ferry)
    save(url, ca_file=dav.server.ca_file)
    assert ferry.copy(run, "dav:/").status.state is JobState.DONE
    findings = ferry.engine.check(ferry.engine.site("dav").result()).result()
    assert {finding.verdict for finding in findings} == {CheckResult.OK}


def test_no_redirect_leads_from_https_to_http():
    assert followed("https://a.example/f", "http://a.example/f") is None
    assert followed("http://a.example/f", "https://b.example/x y") == "https://b.example/x%20y"
    others = ["https://a.example/", "https://a.example:8443/", "http://b.example/"]
    assert [is_same_server("http://a.example/dav", other) for other in others] == [True, False, False]


def test_a_site_whose_folder_has_moved_can_be_written_to(new_dav, save, ferry, tmp_path):
    dav = new_dav("wsgidav", relayed=True)
    (dav.files / "new").mkdir()
    dav.relay.fault = lambda request: Answer(302, headers={"location": "/new/"}) if "/old" in request.path else None
    save(f"{dav.url}/old")
    assert ferry.copy(write(tmp_path / "f"), "dav:/").status.state is JobState.DONE
    assert contents(dav.files / "new") == {"f": b"data"}


def test_the_password_does_not_follow_a_redirect_to_another_server(new_dav, save, ferry):
    other, dav = new_dav("dcache", "other"), new_dav("wsgidav", relayed=True)
    dav.relay.fault = lambda request: Answer(302, headers={"location": f"{other.url}/?authz=hidden"})
    save(dav.url, user=USER, secret_command="echo secret")
    with pytest.raises(LoginFailed, match="another server") as failure:
        listed(ferry)
    assert "hidden" not in str(failure.value)
    assert not any("authorization" in request.headers for request in other.relay.requests)


@pytest.mark.parametrize(
    ("answer", "settings", "words"),
    [
        (Answer(200, b"<html/>"), {}, "There is no WebDAV folder"),
        (Answer(404), {}, "There is no WebDAV folder"),
        (Answer(401), {}, "none was given"),
        (Answer(401), {"login": "browser"}, "is not a Nextcloud"),
        (Answer(401), {"secret_command": "echo x"}, "but no user"),
        (Answer(401), {"login": "token", "secret_command": "echo locked >&2 && exit 3"}, "status 3. locked"),
        (Answer(401), {"login": "token", "secret_command": "exit 0"}, "printed nothing"),
        (Answer(401), {"login": "token", "secret_command": "echo two words"}, "has spaces"),
        (Answer(401, headers={"www-authenticate": "Digest x"}), {"user": "u", "secret_command": "echo x"}, "digest"),
    ],
)
def test_a_login_that_cannot_work_says_why(answer, settings, words, new_dav, save, ferry):
    dav = new_dav("wsgidav", relayed=True)
    dav.relay.fault = lambda request: answer
    save(dav.url, **settings)
    with pytest.raises(LoginFailed, match=words):
        listed(ferry)


def test_a_token_in_the_url_is_split_off_and_never_shown(new_dav, ferry, home, caplog):
    caplog.set_level(logging.DEBUG)
    dav = new_dav("dcache")
    write(dav.files / "a b/d/f")
    site = site_from("dav", {"type": "webdav", "url": f"{dav.url}/a b?authz={TOKEN}&keep=1"})
    without_token, token = site.split_secret()
    assert (without_token.url, token) == (f"{dav.url}/a b?keep=1", TOKEN)
    ferry.engine.save_site(without_token, "dav").result()
    ferry.engine.use_secrets({without_token.secret_name: token})
    assert listed(ferry, "dav:/d") == ["f"]
    assert dav.relay.requests[-1].target == "/a%20b/d/?keep=1"
    assert TOKEN not in repr([site, ferry.events]) + caplog.text + (home / "sites.toml").read_text()


def test_a_token_that_was_typed_into_the_file_of_sites_works_too(new_dav, save, ferry):
    dav = new_dav("dcache")
    write(dav.files / "f")
    save(f"{dav.url}?authz=Bearer%20{TOKEN}")
    assert (listed(ferry), ferry.questions) == (["f"], [])


@pytest.mark.needs_unix("a Unix shell")
def test_a_token_that_expires_in_a_job_is_renewed_by_the_command(new_dav, save, ferry, big, tmp_path):
    dav, token_file = new_dav("dcache"), write(tmp_path / "token", TOKEN.encode())
    save(dav.url, login="token", secret_command=f"cat '{token_file}'")

    def expire(request):
        dav.relay.tokens = {"new"}
        token_file.write_text("new")

    dav.relay.fault = once(lambda request: destination_of(request).endswith("/big"), expire)
    ended = ferry.copy(big, "dav:/")
    assert (ended.status.state, ended.bytes_sent, names(dav.files)) == (JobState.DONE, big.stat().st_size, ["big"])


def test_a_token_for_one_folder_works_there(new_dav, save, ferry, tmp_path):
    dav = new_dav("dcache")
    (dav.files / "mine").mkdir()
    dav.relay.fault = lambda request: None if request.path.startswith("/mine") else Answer(403)
    save(dav.url, login="token")
    ferry.answers = [TOKEN]
    assert ferry.copy(write(tmp_path / "f"), "dav:/mine").status.state is JobState.DONE
    assert listed(ferry, "dav:/mine") == ["f"]
    with pytest.raises(Denied):
        listed(ferry, "dav:/")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", "My photos"),
        ("/index.php/apps/dashboard/", "My photos"),
        ("/apps/files/files/42?dir=/My%20photos&openfile=true", "cat.jpg"),
        ("/login?redirect_url=/apps", "My photos"),
        ("/remote.php/dav", "My photos"),
        ("/remote.php/webdav/My photos", "cat.jpg"),
        ("/remote.php/dav/files/4711%20%C3%BC/My%20photos", "cat.jpg"),
    ],
)
def test_any_address_of_a_nextcloud_leads_to_the_files(path, expected, cloud, save, ferry):
    save(cloud.url + path, user=USER)
    ferry.answers = ["wrong", APP_PASSWORD]
    assert listed(ferry) == [expected]
    assert "app password" in ferry.questions[1].problem


@pytest.mark.parametrize(
    ("folder", "user"), [("dav/files/SHARE", "anonymous"), ("webdav", "SHARE")], ids=["new", "old"]
)
def test_a_public_link_leads_to_the_shared_files(folder, user, cloud, save, ferry):
    write(cloud.relay.folder / "public.php" / folder / "shared")
    cloud.relay.share_login = basic(user, "open sesame")
    cloud.relay.fault = lambda request: Answer(404) if "/dav/files" in request.path and user == "SHARE" else None
    save(f"{cloud.url}/index.php/s/SHARE")
    ferry.answers = ["open sesame"]
    assert listed(ferry) == ["shared"]


def test_the_browser_is_needed_once_and_again_when_the_app_password_is_revoked(cloud, save, ferry):
    def grant(question):
        assert question == LogInWithBrowser("dav", f"{cloud.url}/login/v2/flow/page", question.keeping)
        cloud.relay.is_granted = True
        return NOBODY_THERE

    save(cloud.url, login="browser")
    ferry.answers = [grant]
    for _ in range(2):
        assert (listed(ferry), len(ferry.questions)) == (["My photos"], 1)
        ferry.engine.disconnect_site("dav").result()
    cloud.relay.logins.clear()
    with pytest.raises(LoginFailed, match="needs a login in the web browser"):
        listed(ferry)


def test_the_browser_login_works_in_a_terminal(cloud, save, command):
    save(cloud.url, login="browser")
    with Terminal([*command.start_of_line, "ls", "dav:"]) as terminal:
        terminal.wait_for("/login/v2/flow/page")
        cloud.relay.is_granted = True
        terminal.wait_for("My photos")
        assert (terminal.status(), APP_PASSWORD in terminal.text) == (0, False)


def test_the_browser_login_works_in_the_window(cloud, save, qtbot, centers, home, tmp_path, stack, monkeypatch):
    def open_url(url):
        cloud.relay.is_granted = url.toString() == f"{cloud.url}/login/v2/flow/page"
        return True

    monkeypatch.setattr("hpcferry.gui.dialogs.login.QDesktopServices.openUrl", open_url)
    save(cloud.url, login="browser")
    places = [Location.parse(str(tmp_path))] * 2
    user = User(qtbot, Window(Bridge(centers.ssh_config, home), {}, places))
    stack.callback(user.quit)
    user.until(lambda: user.right.location)
    user.right.navigator.open_site("dav")
    user.click("Open in the web browser")
    user.until(lambda: "My photos" in rows(user.right))


def test_the_program_starts_without_the_http_library():
    code = "import sys, hpcferry.engine; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

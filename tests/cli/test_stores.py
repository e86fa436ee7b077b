"""Setting up and seeing S3 stores and WebDAV servers from the command line."""

import contextlib
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from hpcferry.cli.add_site import add
from hpcferry.cli.commands import run_command_line
from hpcferry.config.site_book import SiteBook
from hpcferry.model.sites.kinds import SITE_KINDS
from tests.rig.secret_service import use_keyring
from tests.rig.store_servers import KEYS
from tests.rig.terminal import Terminal
from tests.rig.trees import write
from tests.rig.webdav_servers import PASSWORD, USER, WebDavServer


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process, which is quicker. Returns its status and all that it printed."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_here(*arguments):
        status = run_command_line([str(word) for word in arguments], None, None)
        return status, "".join(capsys.readouterr())

    return run_here


@pytest.fixture
def kept(stack, tmp_path, monkeypatch):
    return use_keyring(stack, tmp_path, monkeypatch)


def stored_text(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_every_setting_of_every_type_is_an_option():
    assert {setting for kind in SITE_KINDS.values() for setting in kind.defaults()} <= {
        parameter.name for parameter in add.params
    }


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x --url https://s3.test", "needs a type"),
        ("x https://s3.test", "needs a type"),
        ("x --type s3", "needs --url"),
        ("x --type s3 --url s3.test --no-outgoing-ssh", "--no-outgoing-ssh is for sites of the type ssh"),
        ("x --type s3 --url s3.test --user me", "Use --access-key"),
        ("x --type webdav --url dav.test --region north", "--region is for sites of the type s3"),
        ("x --type s3 one.test --url other.test", "given twice"),
        ("x --preset fau --type s3", "is for the type ssh"),
        ("x --preset jasmin-s3", "in place of TENANCY"),
    ],
)
def test_options_that_do_not_fit_are_explained_and_nothing_is_saved(run, home, line, words):
    status, text = run("sites", "add", *line.split())
    assert (status, words in text, SiteBook(home).all()) == (2, True, [])


def test_a_site_is_saved_without_a_question_and_plain_http_gets_a_warning(run, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = run("sites", "add", "a", "--type", "S3", "--url", "s3.test/", "--ca-file", "ca.pem", "--anonymous")
    assert (status, "http" in text, "check a --remember" in text) == (0, False, True)
    assert "not encrypted" in run("sites", "add", "b", "--type", "webdav", "http://dav.test")[1]
    assert run("sites", "add", "c", "--preset", "cscs-s3", "--access-key", "ID")[0] == 0
    assert [site.settings() for site in SiteBook(home).all()] == [
        {"url": "https://s3.test", "ca_file": str(tmp_path / "ca.pem"), "anonymous": True},
        {"url": "http://dav.test"},
        {"url": "https://rgw.cscs.ch", "access_key": "ID", "region": "cscs-zonegroup", "preset": "cscs-s3"},
    ]


def test_a_new_user_gets_from_adding_a_store_to_a_tested_secret_in_the_keyring(command, store_server, kept, home):
    line = ["sites", "add", "store", "--type", "s3", "--url", store_server.url]
    with Terminal([*command.start_of_line, *line]) as terminal:
        terminal.answer("test it now?", "")
        for secret_key in ("mistyped", KEYS[1]):
            terminal.answer("Access key:", KEYS[0])
            terminal.answer("Secret key:", secret_key)
        assert terminal.status() == 0
        assert "it works" in terminal.text and KEYS[1] not in terminal.text
    assert kept() == sorted(KEYS) and KEYS[1].encode() not in stored_text(home)
    assert command("ls", "store:").returncode == 0
    assert "removed from the keyring" in command("sites", "remove", "store", "--forget").stderr
    assert kept() == []


def test_a_token_in_the_url_goes_to_the_keyring_and_a_removed_site_keeps_it(command, kept, home):
    added = command("sites", "add", "tape", "--type", "webdav", "--url", "https://tape.test/data?authz=macaroon1")
    assert "in the keyring" in added.stderr
    assert kept() == ["macaroon1"] and b"macaroon1" not in stored_text(home)
    assert "stays there" in command("sites", "remove", "tape").stderr
    assert kept() == ["macaroon1"]


def test_without_a_keyring_a_token_stays_in_the_file_and_is_never_printed(run, home):
    _, added = run("sites", "add", "tape", "--type", "webdav", "--url", "https://tape.test/data?authz=macaroon1")
    assert "no keyring" in added and b"macaroon1" in stored_text(home)
    assert "macaroon1" not in added + run("sites")[1] + run("sites", "--json")[1]


def test_imported_sites_log_in_with_secrets_that_only_the_keyring_got(command, store_server, kept, stack, home):
    apache = stack.enter_context(contextlib.closing(WebDavServer("apache")))
    obscured = subprocess.check_output(["rclone", "obscure", PASSWORD], text=True, stderr=subprocess.DEVNULL)
    store = f"[lab]\ntype=s3\nendpoint={store_server.url}\naccess_key_id={KEYS[0]}\nsecret_access_key={KEYS[1]}\n"
    cloud = f"[cloud]\ntype=webdav\nurl={apache.private_url}\nuser={USER}\npass={obscured}\n"
    write(Path.home() / ".rclone.conf", f"{store}{cloud}[photos]\ntype=drive\n".encode())
    with Terminal([*command.start_of_line, "sites", "import"]) as terminal:
        terminal.answer("Import 2 sites?", "y")
        assert terminal.status() == 0
        seen = terminal.text.encode() + stored_text(home)
    assert kept() == [PASSWORD, KEYS[1]]
    assert b"drive" in seen and not any(secret.encode() in seen for secret in (PASSWORD, obscured.strip(), KEYS[1]))
    assert [command("check", name).returncode for name in ("lab", "cloud")] == [0, 0]
    command("sites", "forget", "lab")
    again = command("sites", "import", "--all", "--json").events
    assert {event["name"]: event["state"] for event in again} == {
        "lab": "imported",
        "cloud": "known",
        "photos": "unsupported",
    }
    assert kept() == [PASSWORD, KEYS[1]]


def test_a_script_imports_only_what_it_names_and_is_told_that_there_is_no_keyring(run, home, tmp_path):
    file = write(tmp_path / "lumi.cfg", b"access_key = ID\nsecret_key = hidden\nhost_base = s3.test\n")
    line = ["sites", "import", "--from", "s3cmd", "--file", file]
    assert "give --all" in run(*line)[1] and "Nothing was imported" in run(*line, "--all", "--dry-run")[1]
    assert (run(*line, "other")[0], SiteBook(home).all()) == (2, [])
    status, text = run(*line, "default")
    assert (status, "no keyring" in text, "hidden" in text) == (0, True, False)
    assert [site.name for site in SiteBook(home).all()] == ["s3cmd"] and b"hidden" not in stored_text(home)


def test_folders_show_no_made_up_time_and_odd_keys_show_their_reason(run, bucket):
    for key in ("implied/file", "twice", "twice/hidden"):
        bucket.put(key)
    _, text = run("ls", bucket.at())
    assert "19" not in next(line for line in text.splitlines() if line.endswith("implied/"))
    assert "“twice/hidden” cannot be copied" in text
    _, text = run("ls", "--json", bucket.at())
    assert text.count('"mtime": null') == 2 and '"problem": "The key' in text
    assert '"mtime": null' in run("find", "--json", bucket.at(), "implied")[1]
    status, text = run("du", bucket.at())
    assert (status, "1 item could not be read" in text) == (1, True)
    assert "do not decide who can read" in run("chmod", "600", bucket.at("implied/file"))[1]


def test_mkdir_makes_a_bucket_and_a_folder(run, bucket, tmp_path):
    name = f"test-{secrets.token_hex(6)}"
    assert run("mkdir", f"s3:/{name}", bucket.at("new/"), tmp_path / "here")[0] == 0
    bucket.client.delete_bucket(Bucket=name)
    assert (bucket.keys(), (tmp_path / "here").is_dir()) == (["new/"], True)
    assert "lowercase letters" in run("mkdir", "s3:/No_Bucket!")[1]
    assert [run("mkdir", place)[0] for place in (bucket.at("new"), bucket.at("missing/deep"), "s3:")] == [1, 1, 2]


def test_a_webdav_server_shows_no_made_up_permissions(run, stack):
    apache = stack.enter_context(contextlib.closing(WebDavServer("apache")))
    run("sites", "add", "dav", "--type", "webdav", "--url", apache.url)
    assert run("mkdir", "dav:new")[0] == 0
    assert "d?????????" in run("ls", "dav:")[1] and '"mode": null' in run("ls", "--json", "dav:")[1]
    status, text = run("chmod", "700", "dav:new")
    assert (status, "no permissions" in text) == (1, True)


def test_a_start_without_such_a_site_loads_no_library_for_them(tmp_path):
    script = """
import sys
import hpcferry.demo.centers, hpcferry.gui.app
from hpcferry.cli.commands import run_command_line
assert run_command_line(["copy", *sys.argv[1:]], None, None) == 0
print(sorted({"aiohttp", "botocore", "truststore"} & set(sys.modules)))
"""
    line = [sys.executable, "-c", script, write(tmp_path / "file"), tmp_path / "copy"]
    assert subprocess.check_output(line, text=True, stdin=subprocess.DEVNULL).splitlines()[-1] == "[]"

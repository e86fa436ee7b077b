"""Finding the remotes in the settings of rclone, AWS, s3cmd and mc."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hpcferry.config.other_tools.importer import Importer
from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.model.sites.remotes import RemoteState, Tool
from hpcferry.system.home import prepare
from tests.rig.center import program
from tests.rig.trees import write

RCLONE = ".rclone.conf"
STORE = "[lab]\ntype = s3\nendpoint = s3.lab.test\naccess_key_id = ID\nsecret_access_key = top%secret\n"
S3CMD = "[default]\naccess_key = ID\nsecret_key = top%secret\nhost_base = s3.lab.test\n"
ON_THIS_SYSTEM = {".s3cfg": "s3cmd.ini", ".mc/config.json": "mc/config.json"} if sys.platform == "win32" else {}
LAB = {"url": "https://s3.lab.test", "access_key": "ID"}


@pytest.fixture
def importer(home, monkeypatch):
    def contact(*arguments, **options):
        raise AssertionError("Importing must contact nobody.")

    monkeypatch.setattr(socket, "getaddrinfo", contact)
    monkeypatch.setattr(socket.socket, "connect", contact)
    prepare(home)
    return Importer(SiteBook(home), Vault())


@pytest.fixture
def find(importer):
    """Returns a function that writes files into the user's home, and returns the remotes that are then found."""

    def write_and_find(files, ssh_hosts=()):
        for name, content in files.items():
            write(
                Path.home() / ON_THIS_SYSTEM.get(name, name),
                content if isinstance(content, bytes) else content.encode(),
            )
        return importer.find(Tool, None, ssh_hosts).remotes

    return write_and_find


def test_a_file_that_rclone_wrote_gives_its_sites_and_its_obscured_password(find):
    for line in (
        ["lab", "s3", "endpoint=s3.lab.test", "access_key_id=ID", "secret_access_key=top%secret", "region=north"],
        ["My cloud", "webdav", "url=https://cloud.test/dav/", "user=me", "pass=Grüße; #1", "--obscure"],
        ["tape", "webdav", "url=https://tape.test:2880", "bearer_token=abc"],
        ["open", "s3", "provider=AWS", "region=eu-west-2"],
    ):
        subprocess.run([program("rclone"), "config", "create", *line], check=True, capture_output=True)
    remotes = find({})
    assert {remote.site.name: (remote.site.settings(), remote.secret) for remote in remotes} == {
        "lab": (LAB | {"region": "north"}, "top%secret"),
        "My-cloud": ({"url": "https://cloud.test/dav", "user": "me"}, "Grüße; #1"),
        "tape": ({"url": "https://tape.test:2880", "login": "token"}, "abc"),
        "open": ({"url": "https://s3.eu-west-2.amazonaws.com", "anonymous": True, "region": "eu-west-2"}, ""),
    }
    assert "top%secret" not in repr(remotes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (RCLONE, STORE.replace("\n", "\r\n").encode("utf-16")),
        (RCLONE, STORE.replace("\n", "\r").encode("utf-8-sig")),
        (RCLONE, STORE.replace("endpoint", "    ENDPOINT").replace("top%secret", '"top%secret"')),
        (RCLONE, STORE.replace("\n", "  # checked\n")),
        (".s3cfg", S3CMD),
        (".s3cfg", S3CMD.removeprefix("[default]\n") + "bucket_location = US\nhost_bucket = %(bucket)s.s3.amazon.test"),
        (".mc/config.json", '{"hosts": {"lab": {"url": "s3.lab.test", "accessKey": "ID", "secretKey": "top%secret"}}}'),
    ],
)
def test_files_as_people_save_them_give_the_same_site(find, name, content):
    (remote,) = find({name: content})
    assert (remote.site.settings(), remote.secret) == (LAB, "top%secret")


def test_s3cmd_tells_the_scheme_and_where_the_bucket_goes(find):
    (remote,) = find({".s3cfg": S3CMD + "use_https = False\nhost_bucket = %(bucket)s.s3.lab.test\n"})
    assert remote.site.settings() == LAB | {"url": "http://s3.lab.test", "bucket_in_host": True}
    assert "not encrypted" in remote.remarks[-1]


def test_the_examples_of_mc_are_left_out(find):
    aliases = {
        "gcs": {"url": "https://storage.googleapis.com", "accessKey": "YOUR-ACCESS-KEY-HERE", "secretKey": "x"},
        "local": {"url": "http://localhost:9000", "accessKey": "", "secretKey": ""},
        "play": {"url": "https://play.min.io", "accessKey": "PUBLIC", "secretKey": "public"},
        "lab": {"url": "https://s3.lab.test", "accessKey": "ID", "secretKey": "secret", "path": "off"},
    }
    (remote,) = find({".mc/config.json": json.dumps({"version": "10", "aliases": aliases})})
    assert (remote.site.name, remote.site.settings()) == ("lab", LAB | {"bucket_in_host": True})


def test_an_aws_profile_is_named_by_its_site_and_a_centers_key_never_goes_to_amazon(find):
    keys = "[{}]\naws_access_key_id = {}\n   aws_secret_access_key = secret\n"
    default, lab, amazon = find(
        {
            ".aws/config": "[default]\n[profile lab]\nservices=own\n[services own]\ns3=\n\n endpoint_url=s3.lab.test",
            ".aws/credentials": keys.format("default", "ID") + keys.format("lab", "ID") + keys.format("a b", "AKIA1"),
        }
    )
    assert (default.state, "endpoint_url" in default.remarks[0]) == (RemoteState.UNSUPPORTED, True)
    assert (lab.site.settings(), lab.secret) == ({"url": "https://s3.lab.test", "profile": "lab"}, "")
    assert (amazon.site.name, amazon.site.url) == ("a-b", "https://s3.amazonaws.com")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        (RCLONE, "[x]\ntype = drive\ntoken = top%secret", "“drive”"),
        (RCLONE, STORE + "session_token = t", "temporary"),
        (RCLONE, STORE + "sse_customer_key = k", "encrypted with a key of your own"),
        (RCLONE, STORE.replace("s3.lab.test", ""), "no endpoint"),
        (RCLONE, STORE.replace("s3.lab.test", "https://me:top%secret@lab.test"), "contains a user name or a password"),
        (RCLONE, STORE.replace("top%secret", "top%secret new"), "contains a space"),
        (RCLONE, "[x]\ntype = webdav\nurl = cloud.test\nuser = me\npass = top%secret", "not in the form"),
        (RCLONE, "# Encrypted rclone configuration File\n\nRCLONE_ENCRYPT_V0:\nAAAA", "rclone config show"),
        (RCLONE, STORE + "top%secret\n", "Line 6 cannot be read"),
        (RCLONE, STORE.encode() + b"# f\xfcr\n", "Line 6 is not UTF-8"),
        (".s3cfg", S3CMD + "use_https = ja", "“use_https” cannot be “ja”"),
        (".aws/credentials", "aws_secret_access_key = top%secret", "Line 1 is in no section"),
        (".mc/config.json", '{"aliases":\n top%secret', "Line 2 is not valid JSON"),
    ],
)
def test_what_cannot_be_imported_is_named_with_the_reason_and_without_its_secret(find, name, content, reason):
    (remote,) = find({name: content})
    assert not remote.can_be_imported
    assert reason in remote.remarks[0] and "top%secret" not in remote.remarks[0]


def test_a_taken_name_is_avoided_and_a_second_import_adds_nothing(find, importer, home):
    write(home / "sites.toml", b'[sites.lab-rclone]\nhost = "mine"\n')
    first, twin = find({RCLONE: STORE, ".s3cfg": S3CMD}, ssh_hosts=["lab"])
    assert (first.site.name, first.remarks) == ("lab-rclone-2", ("The name lab is taken.",))
    assert twin.state is RemoteState.KNOWN
    assert [remote.state for remote in importer.save([first])] == [RemoteState.WITHOUT_SECRET]
    assert [(remote.state, remote.site.name) for remote in find({})] == [(RemoteState.KNOWN, "lab-rclone-2")] * 2
    assert [site.address_text for site in SiteBook(home).all()] == ["mine", "https://s3.lab.test"]
    assert "secret" not in (home / "sites.toml").read_text()

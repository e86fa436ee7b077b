"""Reading sites.toml as people write it, and editing it without changing anything else."""

import dataclasses

import pytest

from hpcferry.config.site_book import SiteBook
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.sites.kinds import SITE_KINDS
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.system.home import prepare
from tests.rig.memory_site import MemorySite

WRITTEN = """\
# My centers
version = 1

# The old one
[sites.old]  # closes in May
host = "old.test"  # not the login node
max_connections = 2
bookmarks = [
    "/work",  # big
    "/home",
]

# The new one
[sites.new]
Host = " me@new.test "
port = "2222"
"""
OLD = SshSite("old", host="old.test", max_connections=2, bookmarks=("/work", "/home"))
NEW = SshSite("new", host="me@new.test", port=2222)


@pytest.fixture
def book(home):
    prepare(home)
    (home / "sites.toml").write_text(WRITTEN)
    return SiteBook(home)


@pytest.fixture
def memory_kind(monkeypatch):
    monkeypatch.setitem(SITE_KINDS, MemorySite.kind, MemorySite)


def test_a_site_of_another_kind_comes_back_from_the_file(book, memory_kind):
    book.save(MemorySite("mine", store="bucket", vpn="Campus"), None)
    book.bookmark("mine", "/runs", True)
    assert book.read()["sites"]["mine"] == {
        "type": "memory",
        "store": "bucket",
        "vpn": "Campus",
        "bookmarks": ["/runs"],
    }
    site = book.find("mine")
    assert (site, site.vpn, site.bookmarks) == (MemorySite("mine", store="bucket"), "Campus", ("/runs",))


def test_ssh_sites_are_written_without_a_type(book, memory_kind):
    book.save(SshSite("third", host="t"), None)
    assert book.read()["sites"]["third"] == {"host": "t"}


def test_a_site_that_changes_its_kind_loses_the_settings_of_the_old_kind(book, memory_kind):
    book.save(MemorySite("new", store="bucket"), "new")
    assert book.read()["sites"]["new"] == {"type": "memory", "store": "bucket"}
    book.save(SshSite("new", host="h"), "new")
    assert book.read()["sites"]["new"] == {"host": "h"}


def test_an_unknown_type_is_named_together_with_the_known_types(book, memory_kind):
    book.path.write_text(f'{WRITTEN}type = "s4"\n')
    with pytest.raises(BadInput, match="site new: There is no type of site “s4”") as raised:
        book.find("new")
    assert raised.value.advice == "The choices are: ssh, s3, webdav, memory."
    assert book.find("old") == OLD


def test_every_setting_comes_back_from_a_new_file(book):
    book.path.unlink()
    site = SshSite(
        "a.b",
        host="h",
        user="u",
        port=1,
        shell_host="s",
        shell_vpn="V 2",
        jump="j,k",
        key="C:\\key",
        transport=Transport.OPENSSH,
        renew_command='say "hi"',
        max_connections=2,
        max_channels=3,
        outgoing_ssh=False,
        agent_forwarding=False,
        direct_host="d:2",
        slurm_partition="mover",
        slurm_options="--account=p1",
        vpn="V 1",
        bookmarks=("/ü",),
    )
    book.save(site, None)
    assert [dataclasses.astuple(stored) for stored in book.all()] == [dataclasses.astuple(site)]
    assert "version = 1" in book.path.read_text()


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (lambda book: book.save(OLD, "old"), "", ""),
        (lambda book: book.save(dataclasses.replace(OLD, host="x"), "old"), '"old.test"', '"x"'),
        (
            lambda book: book.save(dataclasses.replace(OLD, user="u"), "old"),
            "]\n\n# The new",
            ']\nuser = "u"\n\n# The new',
        ),
        (lambda book: book.save(dataclasses.replace(OLD, name="gone"), "old"), "sites.old", "sites.gone"),
        (lambda book: book.bookmark("old", "/home", False), '    "/home",\n', ""),
        (lambda book: book.save(SshSite("third", host="t"), None), '"2222"\n', '"2222"\n\n[sites.third]\nhost = "t"\n'),
    ],
    ids=["nothing", "a value", "a new setting", "the name", "a bookmark", "a new site"],
)
def test_an_edit_changes_nothing_else(book, edit, old, new):
    edit(book)
    assert book.path.read_text() == WRITTEN.replace(old, new)


def test_a_setting_for_an_empty_site_does_not_land_in_the_next(book):
    book.path.write_text('[sites.a]\n[sites.b]\nhost = "h"\n')
    book.save(SshSite("a", key="/k"), "a")
    assert book.all() == [SshSite("a", key="/k"), SshSite("b", host="h")]


def test_removing_the_last_bookmark_keeps_the_comments_among_them(book):
    book.path.write_text('[sites.a]\nbookmarks = [\n  # "/old",\n  "/x",\n]\n')
    book.bookmark("a", "/x", False)
    assert (book.find("a").bookmarks, '# "/old"' in book.path.read_text()) == ((), True)


def test_removing_a_site_keeps_the_comment_of_the_next_site(book):
    book.remove("old")
    assert book.all() == [NEW] and "# The new one\n[sites.new]" in book.path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        '[sites]\nx = { host = "h" }\n',
        'sites.x.host = "h"\n',
        '[sites.x]\nhost = "h"',
        '[sites."x"]\nhost = "h"\n# end',
    ],
    ids=["inline", "dotted", "no last newline", "quoted"],
)
def test_other_toml_layouts_can_be_edited(book, text):
    book.path.write_text(text)
    book.save(SshSite("x", host="h", user="u"), "x")
    book.save(SshSite("y", host="i"), None)
    book.save(SshSite("z", host="h", user="u"), "x")
    assert set(book.all()) == {SshSite("y", host="i"), SshSite("z", host="h", user="u")}
    book.remove("z")
    assert book.all() == [SshSite("y", host="i")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read_and_stays_as_it_was_saved(book, encoding):
    book.path.write_text(WRITTEN, encoding, newline="\r\n")
    assert book.all() == [OLD, NEW]
    book.save(dataclasses.replace(OLD, host="x"), "old")
    assert book.path.read_bytes() == WRITTEN.replace("old.test", "x").replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 2", "Update HPC Ferry"),
        ('"old.test"', "“old.test”", "line 6.*straight quotes"),
        ("[sites.new]", "[site.new]", "“site” is not allowed at this position"),
        ("# My", "#" * (1 << 20), "larger than 1 MiB"),
    ],
    ids=["newer", "curly quotes", "a wrong heading", "huge"],
)
def test_a_file_that_cannot_be_read_is_explained_and_never_written(book, old, new, words):
    text = WRITTEN.replace(old, new)
    book.path.write_text(text, "utf-8")
    for use in (book.all, lambda: book.save(SshSite("x"), None)):
        with pytest.raises(BadInput, match=words):
            use()
    assert book.path.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('shellhost = "x"', "Did you mean “shell_host”"),
        ("max_channels = 0", "from 1 to"),
        ('user = "other"', "both other and me"),
        ('jump = "-oProxyCommand=x"', "is not a site"),
        ("key = true", "Put text in quotes"),
    ],
)
def test_a_mistake_in_one_site_is_named_and_the_other_sites_still_work(book, line, words):
    book.path.write_text(f"{WRITTEN}{line}\n")
    with pytest.raises(BadInput, match=f"site new.*{words}"):
        book.find("new")
    assert book.find("old") == OLD


def test_a_name_is_never_taken_from_another_site(book):
    for replacing in (None, "old"):
        with pytest.raises(Refused, match="already"):
            book.save(SshSite("new"), replacing)
    assert book.path.read_text() == WRITTEN


def test_a_link_into_the_users_dotfiles_stays_a_link(book, tmp_path):
    book.path.symlink_to(book.path.rename(tmp_path / "dotfile"))
    book.remove("new")
    assert book.path.is_symlink() and "new.test" not in (tmp_path / "dotfile").read_text()

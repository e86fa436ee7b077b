"""Quotas and workspaces are found with each of the tools that centers have.

Lustre, GPFS and hpc-workspace cannot run here. Scripts stand in for them, and answer only to the right arguments.
"""

import asyncio
import contextlib
import os
import subprocess
import time

import pytest

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.storage import room_at
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh import storage
from hpcferry.ssh.config import resolve
from hpcferry.ssh.sharing.logins import SharedLogins
from tests.rig.center import OTHER_GROUP, USER, program
from tests.rig.direct import Cluster
from tests.rig.disks import mount_with_quotas
from tests.rig.trees import write

KIB = 1024
GPFS_COLUMNS = (
    "HEADER:version:reserved:reserved:filesystemName:quotaType:id:name:blockUsage:blockQuota:blockLimit:blockInDoubt:"
    "blockGrace:filesUsage:filesQuota:filesLimit:filesInDoubt:filesGrace:remarks:fid:filesetname:"
)


@pytest.fixture
def a(centers):
    return centers.start("a", kind=Cluster)


@pytest.fixture
def room_in(a, centers, home):
    def look(folder):
        async def work():
            site = SshSite("a")
            session = await Session.open(site, resolve(site, centers.ssh_config), None, SharedLogins(home))
            with contextlib.closing(session):
                return await room_at(SftpEndpoint(session), os.fsencode(folder))

        return asyncio.run(work())

    return look


def install(center, name, answers):
    """Installs a program that prints the answer whose pattern matches its arguments, and otherwise fails."""
    cases = "".join(f"{pattern}) cat <<END\n{text}\nEND\n;;\n" for pattern, text in answers.items())
    write(center.bin / name, f'#!/bin/sh\ncase "$*" in\n{cases}*) exit 1;;\nesac'.encode(), mode=0o755)


def group_folder(path):
    path.mkdir()
    os.chown(path, -1, OTHER_GROUP)
    path.chmod(0o2770)
    return path


def test_the_quotas_of_the_user_and_of_the_folders_group_are_found_below_the_mount_point(a, room_in, stack):
    disk = mount_with_quotas(stack, a.root / "my disk")
    (disk / "own").mkdir()
    subprocess.run([program("setquota"), "-u", str(os.getuid()), "9000", "9500", "0", "0", disk], check=True)
    subprocess.run([program("setquota"), "-g", str(OTHER_GROUP), "0", "2000", "50", "60", disk], check=True)
    own, shared = room_in(disk / "own"), room_in(group_folder(disk / "shared") / "not yet made")
    assert 8900 * KIB < own.quota_bytes < 9000 * KIB and own.quota_files is None
    assert (shared.quota_bytes, shared.quota_files) == (2000 * KIB, 50)
    assert own.disk != shared.disk


def lustre_table(row):
    heading = "Disk quotas for someone:\n  Filesystem  kbytes  quota  limit  grace  files  quota  limit  grace"
    return f"{heading}\n              . {row}\nuid 1 is using default block quota setting"


def test_the_tightest_of_lustres_three_quotas_counts(a, room_in):
    answers = {
        '"project -d ."': "  4711 P .",
        f'"quota -u {USER} ."': lustre_table("10 0 0 - 12* 10 20 6d23h"),
        f'"quota -g {OTHER_GROUP} ."': lustre_table("100 900 1000 - 5 0 0 -"),
        '"quota -p 4711 ."': lustre_table("200 500 600 - 5 0 0 -"),
    }
    install(a, "lfs", answers)
    room = room_in(group_folder(a.root / "shared"))
    assert (room.quota_bytes, room.quota_files, room.quota_known) == (300 * KIB, -2, True)


@pytest.mark.parametrize(
    ("group_row", "words"),
    [("1 0 0 - 1 0 0 -", "No quota limits"), ("[0] [0] [0] - [0] [0] [0] -", "could not find out")],
)
def test_there_is_no_quota_only_if_every_kind_has_answered(a, room_in, group_row, words):
    install(a, "lfs", {'"quota -u"*': lustre_table("1 0 0 - 1 5 0 -"), '"quota -g"*': lustre_table(group_row)})
    assert words in str(room_in(a.root))


def test_gpfs_quotas_are_those_of_the_folders_fileset(a, room_in):
    def table(kind, *rows):
        return "\n".join([f"mmlsquota:{kind}:{GPFS_COLUMNS}", *(f"mmlsquota:{kind}:0:1:::work:{row}" for row in rows)])

    install(a, "df", {'"-P ."': "/dev/work 9 1 8 1% /gpfs/work", '"-Pi ."': "/dev/work 9 1 8 1% /gpfs/work"})
    install(a, "mmlsattr", {'"-L ."': "storage pool name:    system\nfileset name:         ocean\nsnapshot name:"})
    answers = {
        f'"-Y -u {USER} work"': table(
            "user",
            "USR:1:me:90:100:110:0:none:1:2:3:0:none:e:1:home:",
            "USR:1:me:5:0:0:0:none:30:100:200:5:none:e:2:ocean:",
        ),
        '"-Y -j ocean work"': table("fileset", "FILESET:2:ocean:4000:5000:6000:100:none:30:0:0:0:none:e:::"),
    }
    install(a, "mmlsquota", answers)
    room = room_in(a.root)
    assert (room.quota_bytes, room.quota_files, room.disk) == (900 * KIB, 65, "a:/gpfs/work ocean")


@pytest.mark.parametrize(
    "listing",
    [
        "id: run\n     workspace directory  : /ws/run\n     expiration date      : Fri Mar  5 09:30:00 2100\n",
        "Id: run\n    workspace directory  : /ws/run\n    remaining time       : 6 days, 23 hours\n"
        "    creation time        : Mon Feb  1 09:30:00 2100\n    expiration time      : Fri Mar  5 09:30:00 2100\n",
    ],
    ids=["version 1", "version 2"],
)
def test_a_workspaces_expiry_is_read(listing):
    [workspace] = storage.workspaces_in(listing.encode())
    assert (workspace.name, workspace.path) == (b"run", b"/ws/run")
    assert time.localtime(workspace.expires)[:5] == (2100, 3, 5, 9, 30)


def test_without_a_date_the_remaining_time_gives_the_expiry():
    [workspace] = storage.workspaces_in(b"Id: run\n workspace directory : /ws\n remaining time : 6 days, 23 hours\n")
    assert round((workspace.expires - time.time()) / 3600) == 6 * 24 + 23

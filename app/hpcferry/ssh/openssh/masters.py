"""The user's own ControlMaster processes."""

import dataclasses
import os
import shutil
import subprocess

from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.openssh.command import CAN_MULTIPLEX, sign_of_life_command, through_master
from hpcferry.system.programs import run_briefly

ANSWER_SECONDS = 5


def has_master(host: HostConfig) -> bool:
    """Returns whether the user's own ControlMaster for this host is running. This call blocks."""
    if not (CAN_MULTIPLEX and host.control_path and os.path.exists(host.control_path)):
        return False
    if not (ssh := shutil.which("ssh")):
        return False
    try:
        check = [*through_master(ssh, host.control_path), "-O", "check", "master"]
        return run_briefly(check, ANSWER_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def without_dead_masters(host: HostConfig, *, is_jump: bool = False) -> HostConfig:
    """Returns the host's settings without the ControlPath of any master that cannot be used. This call blocks.

    A master keeps running after its link has died, for example while the computer slept. It is left alone.
    """
    if has_master(host) and _reaches_its_server(host, is_jump=is_jump):
        return host
    jump = host.jump and without_dead_masters(host.jump, is_jump=True)
    return dataclasses.replace(host, control_path=None, jump=jump)


def _reaches_its_server(host: HostConfig, *, is_jump: bool) -> bool:
    if host.master_asks:  # the user would have to confirm the test too
        return True
    command = sign_of_life_command(shutil.which("ssh") or "ssh", host.control_path or "")
    try:
        complaint = run_briefly(command, ANSWER_SECONDS).stderr
    except subprocess.TimeoutExpired:
        return False
    # A master may have used up its sessions. It can still forward to the next host.
    has_room = is_jump or b"refused by peer" not in complaint
    return has_room and has_master(host)  # the test makes a master notice that its link is closed

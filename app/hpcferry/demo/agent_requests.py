"""The requests that a practice center sends to a forwarded agent.

The first request is for the login that a transfer needs. The second imitates an attacker who misuses the agent.
"""

import contextlib
import os
import time

import paramiko

from hpcferry.agent.client import Agent
from hpcferry.agent.key_format import kind_of, string
from hpcferry.agent.wire import Bind
from hpcferry.ssh.builtin.wire import BROKEN

_PAUSE_SECONDS = 1.5
_SSH_MSG_USERAUTH_REQUEST = bytes([50])


def play_requests(session: paramiko.Channel, other_host_key: paramiko.PKey) -> None:
    """Asks the agent to sign a login as "demo", then as "root". The requests are real, but no signature is used."""
    with contextlib.suppress(*BROKEN), session:
        for user in ("demo", "root"):
            with session.get_transport().open_channel("auth-agent@openssh.com") as channel:
                _ask_for_login(Agent(channel.sendall, channel.recv), other_host_key, user)
            time.sleep(_PAUSE_SECONDS)


def _ask_for_login(agent: Agent, host_key: paramiko.PKey, user: str) -> None:
    session_id = os.urandom(32)
    agent.bind(Bind(host_key.asbytes(), session_id, host_key.sign_ssh_data(session_id).asbytes(), forwarding=False))
    for key in agent.keys():  # noqa: SIM118
        login = b"".join(map(string, (user, "ssh-connection", "publickey-hostbound-v00@openssh.com")))
        rest = string(kind_of(key)) + string(key) + string(host_key.asbytes())
        agent.sign(key, string(session_id) + _SSH_MSG_USERAUTH_REQUEST + login + b"\1" + rest, kind_of(key))

"""Decides whether a login can serve a site. The site's name does not matter."""

import hashlib
import json
import os

from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.config_file import user_config


def login_key(host: HostConfig) -> str:
    """Returns a text that is equal for two hosts if a login to one is as good as a login to the other. It blocks.

    The key must be the same under cron as on the desktop. So it leaves out the agent, and the defaults of `ssh`.
    """
    config = os.path.normcase(os.path.realpath(user_config(host.config)))
    variables = host.chosen_variables()  # they may choose the project
    return hashlib.sha256(json.dumps([config, variables, *map(_description, host.hops)]).encode()).hexdigest()


def _description(hop: HostConfig) -> list[object]:
    # At some centers, the key chooses the project, or limits what the login may do.
    chosen_keys = hop.identity_files if hop.keys_are_chosen else filter(None, [hop.own_key])
    return [hop.hostname.lower(), hop.user, hop.port, hop.key_alias, hop.proxy_command, list(map(str, chosen_keys))]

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
    network = host.vpn.casefold()  # on another network, the same address may be another center
    described = [config, variables, network, *map(_description, host.hops)]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _description(hop: HostConfig) -> list[object]:
    # At some centers, the key chooses the project, or limits what the login may do.
    chosen_keys = hop.identity_files if hop.keys_are_chosen else filter(None, [hop.own_key])
    # A shared login checks no host key again. So both hosts must trust the same file of host keys.
    files = [list(map(str, kind)) for kind in (chosen_keys, hop.certificate_files, hop.known_hosts[:1])]
    return [hop.hostname.lower(), hop.user, hop.port, hop.key_alias, hop.proxy_command, files]

"""The one place that names each kind of endpoint."""

from hpcferry.endpoints.login import Connector
from hpcferry.endpoints.s3.connector import S3Connector
from hpcferry.endpoints.sftp.connector import SshConnector
from hpcferry.endpoints.webdav.connector import WebDavConnector
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.logins import SharedLogins


def connectors(services: LoginServices, transport: Transport, shared: SharedLogins) -> dict[str, Connector]:
    """Returns the connector for each kind of site."""
    return {
        SshSite.kind: SshConnector(services, transport, shared),
        S3Site.kind: S3Connector(services),
        WebDavSite.kind: WebDavConnector(services),
    }

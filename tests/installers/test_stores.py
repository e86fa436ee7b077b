"""The frozen build reaches real S3 stores and WebDAV servers, and trusts the certificates of the system."""

import contextlib
import shutil

from tests.installers.program import Program
from tests.rig.trees import MIB, noise, snapshot, write
from tests.rig.webdav_servers import WebDavServer


def test_a_folder_goes_to_a_store_and_on_to_a_webdav_server(frozen, bucket, stack, tmp_path):
    apache = stack.enter_context(contextlib.closing(WebDavServer("apache")))
    large = noise(9 * MIB)
    write(tmp_path / "run/large", large)
    write(tmp_path / "run/deep/ü", b"small")
    frozen("sites", "add", "dav", "--type", "webdav", "--url", apache.tls_url, "--ca-file", apache.ca_file)
    frozen("copy", tmp_path / "run", bucket.at())
    assert bucket.contents() == {"run/large": large, "run/deep/ü": b"small"}
    frozen("copy", bucket.at("run"), "dav:/")
    assert [(apache.root / "run" / name).read_bytes() for name in ("large", "deep/ü")] == [large, b"small"]
    frozen("copy", bucket.at("run"), tmp_path / "back")
    assert snapshot(tmp_path / "back/run") == snapshot(tmp_path / "run")


def test_it_finds_the_certificates_of_a_system_that_keeps_them_elsewhere_than_ours(frozen, stack, tmp_path):
    """In a mount namespace of its own, the system's bundle is a file that holds only the server's certificate."""
    apache = stack.enter_context(contextlib.closing(WebDavServer("apache")))
    frozen("sites", "add", "dav", "--type", "webdav", "--url", apache.tls_url)
    with frozen.running("check", "dav") as process:
        assert "Encryption  FAILED" in process.stdout.read()
    script = f'{shutil.which("mount")} --bind "$1" /etc/ssl/certs/ca-certificates.crt && exec "$2" check dav'
    # The folders that were compiled into our OpenSSL do not exist on other distributions.
    elsewhere = Program(shutil.which("unshare"), tmp_path, SSL_CERT_FILE="/nowhere", SSL_CERT_DIR="/nowhere")
    assert "trusted by this computer" in elsewhere(
        "--mount", "/bin/sh", "-c", script, "sh", apache.ca_file, frozen.path
    )

"""These tests fail if paramiko changes a private API that we rely on. No other test would show such a change."""

import threading

import paramiko
import pytest

from hpcferry.model.jobs.status import JobState
from hpcferry.ssh.builtin import handshake, paramiko_private
from tests.rig.trees import MIB, noise, snapshot, write


@pytest.mark.parametrize(
    "name", ["_send_user_message", "_parse_newkeys", "_parse_disconnect", "_verify_key", "preferred_keys"]
)
def test_what_we_override_is_still_there(name):
    assert name in vars(paramiko.Transport) and name in vars(paramiko_private.ClientTransport)


def test_bulk_data_takes_our_path_in_both_directions(ferry, a, b, monkeypatch):
    slow = {"in": 0, "out": 0}
    lock = threading.Lock()
    feed = paramiko.Channel._feed
    send = paramiko.Channel.send

    def counted(way, real):
        def call(*arguments):
            with lock:
                slow[way] += 1
            return real(*arguments)

        return call

    monkeypatch.setitem(paramiko.Transport._channel_handler_table, 94, counted("in", feed))
    monkeypatch.setattr(paramiko.Channel, "send", counted("out", send))
    fed = []
    monkeypatch.setattr(paramiko_private._Inlet, "feed", counted_feed(fed, paramiko_private._Inlet.feed))
    write(a.root / "f", noise(32 * MIB))
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    # The file is over 1,000 packets. A few may take paramiko's own path, as when a channel is closing.
    assert slow["out"] < 10
    assert slow["in"] < len(fed)
    assert sum(fed) > 32 * MIB


def counted_feed(sizes, real):
    def feed(inlet, *pieces):
        sizes.extend(map(len, pieces))
        real(inlet, *pieces)

    return feed


def test_new_keys_begun_by_us_stall_nothing(ferry, centers, monkeypatch):
    real = handshake.new_transport

    def eager(wire):
        transport = real(wire)
        transport.packetizer.REKEY_BYTES = MIB
        return transport

    monkeypatch.setattr("hpcferry.ssh.builtin.connection.new_transport", eager)
    a, b = (centers.start(name, sshd="LogLevel DEBUG1\nClientAliveInterval 1") for name in "ab")
    write(a.root / "f", noise(48 * MIB))
    before = snapshot(a.root / "f")
    assert ferry.move(a.at("f"), b.at()).status.state is JobState.DONE
    assert (snapshot(b.root / "f"), a.logins, b.logins) == (before, 1, 1)
    assert min(center.log.count("SSH2_MSG_KEXINIT received") for center in (a, b)) > 2

"""The guard as a socket for the user's own ForwardAgent, and the agent's keys."""

import dataclasses
import subprocess

import pytest

from hpcferry.agent.key_format import string
from hpcferry.agent.signatures import PrivateKey
from hpcferry.model.agent import Ruling
from hpcferry.model.errors import Refused
from hpcferry.model.events import AgentUsed, Asked, Withdrawn
from hpcferry.model.jobs.status import JobState
from tests.rig.agent import FAILURE, SIGNATURE, Caller, bind_to, key_in, login_data, sign_request
from tests.rig.center import eventually, keygen
from tests.rig.direct import Cluster, alarms, login_questions
from tests.rig.ferry import NOBODY_THERE
from tests.rig.servers import start_agent
from tests.rig.terminal import Terminal
from tests.rig.trees import write


@pytest.fixture(autouse=True)
def agent(stack, tmp_path, monkeypatch, centers):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
    subprocess.run(["ssh-add", "-q", centers.key], check=True)


@pytest.fixture
def connect_to_guard(ferry, home, stack):
    ferry.engine.serve_guard().result()
    return lambda: stack.enter_context(Caller(home / "agent.sock"))


def onward_login_command(centers, forward_option, b):
    """Returns a command that logs in to center a, and from there to center b."""
    inner = f"ssh -F /dev/null -o UserKnownHostsFile={centers.known_hosts} -p {b.port} researcher@127.0.0.1 echo inside"
    return ["ssh", "-F", centers.ssh_config, "-o", forward_option, "a", inner]


@pytest.mark.parametrize("allowed", [True, False])
def test_a_terminal_login_is_named_through_hashed_known_hosts_and_asked_about(ferry, centers, b, allowed):
    centers.start("a", kind=Cluster)
    subprocess.run(["ssh-keygen", "-H", "-f", centers.known_hosts], check=True, capture_output=True)
    ferry.answers.append(allowed)
    result = subprocess.run(onward_login_command(centers, ferry.engine.serve_guard().result(), b), capture_output=True)
    assert result.stdout == (b"inside\n" if allowed else b"")
    assert [(question.text, question.doubt) for question in login_questions(ferry)] == [
        ("a asks to log in to b as user researcher, with the key “test”. This login is not for a transfer", "")
    ]


def test_the_limits_of_a_key_in_the_agent_hold_behind_the_guard(ferry, centers, b):
    a = centers.start("a", kind=Cluster)
    known = centers.top / "only-a"
    known.write_text(f"a {a.host_key}")
    subprocess.run(["ssh-add", "-q", "-H", known, "-h", "a", centers.key], check=True)
    ferry.answers.append(True)
    ssh_command = onward_login_command(centers, ferry.engine.serve_guard().result(), b)
    assert subprocess.run(ssh_command, capture_output=True).stdout == b""
    assert (a.logins, b.logins) == (1, 0)


def test_an_unknown_or_unproven_destination_is_called_that(ferry, centers, connect_to_guard):
    key = key_in(centers.key)
    listed = PrivateKey()
    with centers.known_hosts.open("ab") as file:
        file.write(b"login.example.org,10.0.0.1 " + listed.public_line + b"\n")
    for host in (PrivateKey(), listed):
        caller = connect_to_guard()
        caller.ask_for_login(key, host, "x at ZIB\x1b[2J")
        assert caller.reply() == FAILURE
    assert connect_to_guard().call(sign_request(key.blob, login_data(key.blob, b"s", "u", None))) == FAILURE
    unknown, named, unproven = login_questions(ferry)
    assert "to an unknown host (SHA256:" in unknown.text and "as user 'x_at_ZIB\\\\x1b[2J'" in unknown.text
    assert " to login.example.org as " in named.text
    assert "to a host that cannot be verified" in unproven.text and "could be a login to any host" in unproven.doubt


def test_forgeries_and_all_that_is_no_login_are_refused_and_recorded(new_ferry, ferry, centers, b, connect_to_guard):
    key = key_in(centers.key)
    host = key_in(b.host_key_file)
    login = sign_request(key.blob, login_data(key.blob, b"s", "researcher", host.blob))
    forged = dataclasses.replace(bind_to(PrivateKey(), b"s"), host_key=host.blob)
    caller = connect_to_guard()
    messages = (forged.encode(), login, b"\x14" + string("/tmp/x.so"), b"\x16")
    assert [caller.call(message) for message in messages] == [FAILURE] * 4
    caller.sendall(b"\xff" * 4)
    assert caller.reply() is None
    eventually(lambda: len(alarms(ferry)) == 5)
    ferry.engine.close()
    assert [record.text.partition(" runs ")[2] for record in new_ferry().engine.agent_history(9).result()] == [
        "names a destination with a forged proof",
        "asks for a login that does not match its proof",
        "asks to load a library into your agent",
        "asks to lock or unlock your agent",
        "asks to do something that cannot be read",
    ]
    assert ferry.questions == []


def test_five_requests_at_once_each_get_their_own_answer_while_a_copy_goes_on(
    ferry, centers, a, b, connect_to_guard, monkeypatch
):
    ferry.answers += [NOBODY_THERE] * 5
    callers = [connect_to_guard() for _ in range(5)]
    key = key_in(centers.key)
    host = key_in(b.host_key_file)
    for number, caller in enumerate(callers):
        if number == 4:
            monkeypatch.setattr("hpcferry.model.agent.ANSWER_SECONDS", 0.5)
        caller.ask_for_login(key, host, f"u{number}")
        eventually(lambda: len(ferry.questions) > number)  # noqa: B023
    write(a.root / "f")
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    for asked, answer in zip(ferry.seen(Asked), (True, False, True), strict=False):
        ferry.engine.answer(asked.number, answer)
    callers.pop(3).close()
    assert [caller.reply() for caller in callers] == [SIGNATURE, FAILURE, SIGNATURE, FAILURE]
    eventually(lambda: len(ferry.seen(AgentUsed)) == 5)
    rulings = [event.record.ruling for event in sorted(ferry.seen(AgentUsed), key=lambda event: event.record.text)]
    assert rulings == [Ruling.ALLOWED, Ruling.DENIED, Ruling.ALLOWED, Ruling.WITHDRAWN, Ruling.UNANSWERED]


def test_a_flood_becomes_one_entry(ferry, centers, b, connect_to_guard):
    ferry.answers += [NOBODY_THERE] * 40
    callers = [connect_to_guard() for _ in range(40)]
    key = key_in(centers.key)
    host = key_in(b.host_key_file)
    for number, caller in enumerate(callers):
        caller.ask_for_login(key, host, f"u{number}")
    assert [caller.reply() for caller in callers] + [callers[0].call(b"\x13") for _ in range(500)] == [FAILURE] * 540
    eventually(lambda: [record.count for record in ferry.engine.agent_history(99).result()] == [40, 500])
    assert len(ferry.seen(Withdrawn)) == len(ferry.questions) <= 8
    assert "floods your agent" in alarms(ferry)[0].text


def test_one_program_at_a_time_guards_and_never_itself(new_ferry, ferry, home, connect_to_guard, monkeypatch):
    assert (home / "agent.sock").stat().st_mode & 0o777 == 0o600
    with pytest.raises(Refused, match="Another window"):
        new_ferry().engine.serve_guard().result()
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "agent.sock"))
    assert b"no identities" in subprocess.run(["ssh-add", "-l"], capture_output=True).stdout
    ferry.engine.close()
    assert not (home / "agent.sock").exists() and new_ferry().engine.serve_guard().result()


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_keys_are_added_for_a_while_listed_and_removed(command, tmp_path, kind):
    file = tmp_path / "new"
    keygen(file, kind, "open sesame")
    for lifetime in ("1 h", "2 s"):
        with Terminal([*command.start_of_line, "agent", "add", file, "--lifetime", lifetime]) as terminal:
            terminal.answer("Passphrase", "open sesame")
            assert terminal.status() == 0
        if lifetime == "1 h":
            subprocess.run(["ssh-add", "-T", f"{file}.pub"], check=True)
            assert "several keys" in command("agent", "remove", "test").stderr
            assert command("agent", "remove", command("agent", "--json").events[0]["fingerprint"]).returncode == 0
    eventually(lambda: command("agent", "--json").events == [])


def test_the_command_line_asks_too_and_ignores_what_was_typed_before(command, centers, b, home):
    centers.start("a", kind=Cluster)
    with Terminal([*command.start_of_line, "agent", "guard"]) as terminal:
        terminal.answer('ForwardAgent "', "allow")
        for reply, output in (("y", b""), ("allow", b"inside\n")):
            ssh_command = onward_login_command(centers, f"ForwardAgent {home}/agent.sock", b)
            with subprocess.Popen(ssh_command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ssh:
                terminal.answer("denies it:", reply)
                assert ssh.stdout.read() == output
    assert [record["answer"] for record in command("agent", "history", "--json").events] == ["denied", "allowed"]

"""Who may log in where, and what the user is told when the direct route cannot work."""

import subprocess

import pytest

from hpcferry.model.agent import Ruling
from hpcferry.model.events import Asked, Detached, SiteChanged, SiteState
from hpcferry.model.jobs.direct import DirectChoice
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import AllowLogin, ConfirmDirect, GiveSecrets, StreamInstead
from hpcferry.model.sites.ssh import Transport
from tests.rig.center import PASSWORD, eventually, free_port, keygen
from tests.rig.direct import AHEAD, OWN_KEY, Cluster, alarms, direct, login_questions, save_sites, start_direct
from tests.rig.ferry import BOTH_TRANSPORTS, NOBODY_THERE
from tests.rig.servers import start_agent
from tests.rig.trees import names, write

ANY_HOST = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes"


def log_in_at(center, user="researcher"):
    return f'"$real" {ANY_HOST} -p {center.port} {user}@127.0.0.1 touch {center.root}/stolen'


def history(ferry):
    return ferry.engine.agent_history(100).result()


@pytest.fixture
def agent(stack, tmp_path, monkeypatch, centers):
    """Starts an agent with two keys.

    The first is the user's key, whose file is then deleted. The job does not need the second key.
    """
    monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
    keygen(tmp_path / "other")
    subprocess.run(["ssh-add", "-q", tmp_path / "other", centers.key], check=True)
    centers.key.unlink()


@BOTH_TRANSPORTS
def test_only_the_needed_key_is_offered_and_the_agent_cannot_be_changed_or_misused(ferry, centers, a, b, agent):
    write(a.root / "f")
    keygen(a.home / "planted")
    write(a.home / "id.pub", centers.key.with_suffix(".pub").read_bytes())
    third = centers.start("third")
    a.around_login(
        f"cd {a.home}; ssh-add -L >offered; ssh-add planted; ssh-add -d id.pub; ssh-add -D\n"
        f"ssh-keygen -Y sign -n git -f id.pub planted.pub; {log_in_at(third)}; cd $OLDPWD"
    )
    before = subprocess.check_output(["ssh-add", "-l"])
    assert direct(ferry, a.at("f"), b.at()).status.state is JobState.DONE
    assert (a.home / "offered").read_text().split() == (a.home / "id.pub").read_text().split()[:2]
    assert (subprocess.check_output(["ssh-add", "-l"]), names(third.root)) == (before, [])
    assert not (a.home / "planted.pub.sig").exists()
    assert [(record.ruling, record.text) for record in history(ferry)] == [
        (Ruling.REFUSED, "a asks to add a key to your agent"),
        (Ruling.REFUSED, "a asks to remove keys from your agent"),
        (Ruling.REFUSED, "a asks to sign something that is not an SSH login"),
        (
            Ruling.REFUSED,
            "a asks to log in to third as user researcher, with the key “test”. No transfer needs this login",
        ),
        (
            Ruling.APPROVED_AHEAD,
            "a asks to log in to b as user researcher, with the key “test”. The transfer f needs this login",
        ),
    ]


@BOTH_TRANSPORTS
def test_an_extra_login_is_refused_with_a_warning_about_the_first(ferry, a, b):
    write(a.root / "f")
    a.around_login(after=log_in_at(b))
    assert direct(ferry, a.at("f"), b.at()).status.state is JobState.DONE
    (alarm,) = alarms(ferry)
    assert "needs no second login" in alarm.text
    assert "may have been the thief's" in alarm.warning
    assert names(b.root) == ["f"]
    assert alarm.site == "a"
    assert login_questions(ferry) == []
    assert alarm in history(ferry)


def test_a_thief_who_comes_first_is_found_out_and_the_job_stops(ferry, a, b):
    write(a.root / "f")
    a.around_login(before=log_in_at(b))
    ended = direct(ferry, a.at("f"), b.at())
    assert ended.status.state == JobState.FAILED
    assert "Another program at a" in ended.status.message
    assert "may have been the thief's" in alarms(ferry)[0].warning


def test_two_requests_at_once_are_both_refused(ferry, a, b):
    write(a.root / "f")
    a.around_login(before=f"{log_in_at(b)} &")
    assert direct(ferry, a.at("f"), b.at(), answers=[OWN_KEY, NOBODY_THERE]).status.state is JobState.FAILED
    assert ({record.ruling for record in history(ferry)}, names(b.root)) == ({Ruling.REFUSED}, [])


def test_after_the_login_the_socket_has_no_key_and_a_try_is_reported_and_can_be_cut(ferry, a, b):
    write(a.root / "f")
    a.around_login(before=f"echo $SSH_AUTH_SOCK >{a.home}/socket")
    a.hold_rsync()
    start_direct(ferry, a.at("f"), b.at())
    eventually(lambda: ferry.seen(Detached))
    socket = (a.home / "socket").read_text().strip()

    def thief(line):
        return subprocess.run(
            f"real=ssh SSH_AUTH_SOCK={socket}; export SSH_AUTH_SOCK; {line}", shell=True, capture_output=True
        )

    assert b"no identities" in thief("ssh-add -l").stdout
    assert alarms(ferry) == []
    assert thief(log_in_at(b).replace("-F", "-i /dev/null -F")).returncode == 255
    assert eventually(lambda: alarms(ferry))[0].text == "a tries to log in at b, unexpectedly"
    ferry.engine.disconnect_site("a").result()
    assert ferry.end().status.state == JobState.PAUSED
    assert ferry.seen(SiteChanged)[-1] == SiteChanged("a", SiteState.DISCONNECTED)
    eventually(lambda: thief("ssh-add -l").returncode == 2 and not a.detached())


@pytest.mark.parametrize("proof", ["unbound", "host-bound"])
def test_an_approval_ahead_covers_only_a_host_bound_request(ferry, a, b, proof):
    write(a.root / "f")
    a.wrap("ssh", f'exec "$real" -o PubkeyAuthentication={proof} "$@"')
    assert direct(ferry, a.at("f"), b.at(), answers=[AHEAD, True]).status.state is JobState.DONE
    expected = [True] if proof == "unbound" else []
    assert ["cannot be verified" in question.doubt for question in login_questions(ferry)] == expected


@pytest.mark.parametrize(("answer", "ruling"), [(None, Ruling.DENIED), (NOBODY_THERE, Ruling.UNANSWERED)])
def test_a_denied_login_ends_the_job_and_a_retry_asks_again(ferry, a, b, answer, ruling, monkeypatch):
    write(a.root / "f")
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.model.agent.ANSWER_SECONDS", 0.2 if answer else 60)
        ended = direct(ferry, a.at("f"), b.at(), answers=[OWN_KEY, answer])
    assert (ended.status.state, [record.ruling for record in history(ferry)]) == (JobState.FAILED, [ruling])
    assert (names(b.root), a.work_folders, b.logins) == ([], [], 1)
    ferry.answers += [OWN_KEY, True]
    assert ferry.resume(ended.status.id).status.state is JobState.DONE


def test_two_jobs_on_one_connection_each_get_their_own_login(ferry, a, b):
    write(a.root / "f")
    write(a.root / "g")
    start_direct(ferry, a.at("f"), b.at())
    start_direct(ferry, a.at("g"), b.at())
    assert ferry.end().status.state is ferry.end().status.state is JobState.DONE
    assert (a.logins, b.logins, alarms(ferry)) == (1, 3, [])


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_a_key_file_is_unlocked_here_once_and_never_leaves(ferry, centers, kind):
    a = centers.start("a", kind=Cluster)
    b = centers.start("b", kind=Cluster, host_key_kind=kind)
    b.authorized_keys.write_text(keygen(centers.top / "locked", kind, "open sesame"))
    centers.configure(f"Host b\nIdentityFile {centers.top}/locked")
    write(a.root / "f")
    a.hold_rsync()
    start_direct(ferry, a.at("f"), b.at(), answers=["open sesame", AHEAD])
    eventually(lambda: ferry.seen(Detached))
    assert not [file for file in a.home.rglob("*") if file.is_file() and b"PRIVATE" in file.read_bytes()]
    a.release()
    assert ferry.end().status.state is JobState.DONE
    assert [type(question) for question in ferry.questions] == [GiveSecrets, ConfirmDirect]


def test_a_host_certificate_is_pinned_through_its_authority(ferry, centers, a):
    authority = keygen(centers.top / "ca")
    b = centers.start("b", kind=Certified, known=False)
    with centers.known_hosts.open("a") as file:
        file.write(f"@cert-authority * {authority}")
    write(a.root / "f")
    assert (direct(ferry, a.at("f"), b.at()).status.state, login_questions(ferry)) == (JobState.DONE, [])


class Certified(Cluster):
    def _start_sshd(self, extra, environment):
        sign = ["ssh-keygen", "-q", "-s", self.root.parent / "ca", "-h", "-I", "b", "-n", "127.0.0.1"]
        subprocess.run([*sign, f"{self.host_key_file}.pub"], check=True)
        super()._start_sshd(f"{extra}\nHostCertificate {self.host_key_file}-cert.pub", environment)


@pytest.mark.parametrize(
    ("sites", "sshd"),
    [
        ("[sites.a]\nagent_forwarding = false", ""),
        ("[sites.b]\nvpn = 'Campus'", ""),
        ("[sites.b]\ndirect_host = '127.0.0.1:{closed}'", ""),
        ("", "AllowAgentForwarding no"),
    ],
    ids=["forbidden", "vpn", "unreachable", "sshd"],
)
def test_where_the_source_cannot_start_the_destination_does(ferry, centers, b, home, sites, sshd):
    a = centers.start("a", kind=Cluster, sshd=sshd)
    save_sites(home, sites.format(closed=free_port()))
    write(a.root / "f")
    assert direct(ferry, a.at("f"), b.at(), answers=[AHEAD, AHEAD]).status.state is JobState.DONE
    assert [event.direct.starter for event in ferry.seen(Detached)] == ["b"]
    assert (a.work_folders, b.work_folders) == ([], [])


def test_an_impostor_at_the_other_address_gets_no_login(ferry, centers, a, b, home):
    impostor = centers.start("impostor")
    save_sites(home, f"[sites.b]\ndirect_host = '127.0.0.1:{impostor.port}'\noutgoing_ssh = false")
    write(a.root / "f")
    ended = direct(ferry, a.at("f"), b.at(), answers=[])
    assert "does not have the host key of b" in ended.status.message
    assert impostor.logins == 0


@pytest.mark.parametrize("wants", ["password", "key and code"])
def test_a_side_that_wants_a_secret_is_explained_and_streaming_is_offered(ferry, centers, a, home, wants):
    if wants == "password":
        b = centers.start("b", kind=Cluster, sshd="PasswordAuthentication yes\nPubkeyAuthentication no")
        secret = PASSWORD
    else:
        b = centers.start("b", kind=Cluster, sshd="AuthenticationMethods publickey,keyboard-interactive", pam=["code"])
        secret = b.next_code()
    save_sites(home, "[sites.b]\noutgoing_ssh = false")
    write(a.root / "f")
    answers = [secret, True] if wants == "password" else [secret, AHEAD, True]
    ended = direct(ferry, a.at("f"), b.at(), answers=answers)
    offer = ferry.questions[-1]
    assert isinstance(offer, StreamInstead)
    assert "wants a password or code" in " ".join(offer.reasons)
    assert (ended.status.state, ended.status.request.route, names(b.root)) == (JobState.DONE, Route.STREAM, ["f"])


def test_the_user_may_choose_streaming_or_nothing(ferry, a, b, tmp_path):
    write(a.root / "f")
    assert direct(ferry, a.at("f"), b.at("x"), answers=[]).status.state is JobState.CANCELLED
    assert direct(ferry, a.at("f"), b.at("y"), answers=[DirectChoice(None)]).status.state is JobState.DONE
    assert "between two centers" in direct(ferry, a.at("f"), tmp_path / "z", answers=[]).status.message
    assert (names(b.root), a.work_folders, b.logins) == (["y"], [], 1)


@BOTH_TRANSPORTS
def test_auto_never_forwards_even_if_the_ssh_config_does(ferry, centers, b, agent):
    a = centers.start("a", kind=Cluster, ssh="ForwardAgent yes", sshd="LogLevel DEBUG1")
    write(a.root / "f")
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert "auth-agent" not in a.log
    assert ferry.seen(Asked) == []


@pytest.mark.parametrize("transport", [Transport.AUTO])
def test_nothing_is_forwarded_over_the_users_own_master(ferry, centers, b, stack, agent, tmp_path):
    a = centers.start("a", kind=Cluster, ssh=f"ControlPath {tmp_path}/m\nForwardAgent yes")
    master = stack.enter_context(subprocess.Popen(["ssh", "-F", centers.ssh_config, "-MN", "a"]))
    stack.callback(master.terminate)
    eventually((tmp_path / "m").exists)
    write(a.root / "f")
    a.around_login(f"ssh-add -L >{a.home}/offered")
    assert direct(ferry, a.at("f"), b.at(), answers=[OWN_KEY, True]).status.state is JobState.DONE
    assert (a.logins, len((a.home / "offered").read_text().splitlines())) == (2, 1)
    assert isinstance(ferry.questions[-1], AllowLogin)


def test_a_center_that_hangs_up_after_the_login_does_not_get_another(command, a, b):
    write(a.root / "f")
    a.around_login(after=f"touch {a.home}/signed; sleep 30")
    process = command.start("copy", a.at("f"), b.at(), "--route=direct", "--allow-login")
    eventually((a.home / "signed").exists)
    a.drop_connections()
    assert (command.finish(process).returncode, len(command("agent", "history", "--json").events)) == (4, 1)
    assert (command("resume", "--route=stream").returncode, names(b.root)) == (0, ["f"])

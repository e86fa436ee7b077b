"""The parser returns a request for any input, and only a real login is passed on for signing."""

import itertools

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from hpcferry.agent import wire
from hpcferry.agent.key_format import string
from hpcferry.agent.policy import Binds, Handling, LoginFacts, Proof, judge
from hpcferry.agent.signatures import PrivateKey, verifies
from hpcferry.agent.wire import Bind, Forbidden, ListKeys, SignLogin, UnsupportedRequest
from hpcferry.model.agent import parse_lifetime
from hpcferry.model.errors import BadInput
from tests.rig.agent import bind_to, login_data, sign_request

KEY, HOST, OTHER = PrivateKey(), PrivateKey(), PrivateKey()
short = st.binary(max_size=60)
sessions = st.binary(min_size=1, max_size=128)
logins = st.builds(login_data, st.just(KEY.blob), sessions, short, st.none() | short)


def seeded(test):
    return seed(5)(settings(max_examples=300, deadline=None, database=None)(test))


@seeded
@given(st.integers(0, 255), st.lists(short.map(string) | short, max_size=6))
def test_any_message_is_parsed_and_only_three_kinds_are_let_through(kind, parts):
    request = wire.parse(bytes([kind]) + b"".join(parts))
    assert isinstance(request, Forbidden | UnsupportedRequest) or (kind, request) == (11, ListKeys())


@seeded
@given(sessions, short, st.none() | short)
def test_a_login_is_read_as_it_was_written(session, user, host):
    data = login_data(KEY.blob, session, user, host)
    assert wire.parse(sign_request(KEY.blob, data)) == SignLogin(KEY.blob, data, "ssh-ed25519", session, user, host)


@seeded
@given(logins, st.data())
def test_a_login_that_is_cut_short_or_added_to_or_for_another_key_is_not_signed(data, more):
    cut = more.draw(st.integers(0, len(data) - 1))
    extra = more.draw(st.binary(min_size=1, max_size=9))
    whole = sign_request(KEY.blob, data)
    for message in (
        sign_request(KEY.blob, data[:cut]),
        sign_request(KEY.blob, data + extra),
        sign_request(KEY.blob, b"SSHSIG" + data),
        sign_request(OTHER.blob, data),
        whole[:cut],
        whole + extra,
    ):
        assert isinstance(wire.parse(message), Forbidden)


@seeded
@given(logins, st.data())
def test_whatever_passes_for_a_login_after_damage_says_just_what_would_be_signed(data, more):
    damaged = bytearray(sign_request(KEY.blob, data))
    damaged[more.draw(st.integers(0, len(damaged) - 1))] ^= more.draw(st.integers(1, 255))
    if isinstance(found := wire.parse(bytes(damaged)), SignLogin):
        assert found.data == login_data(found.key, found.session_id, found.user, found.host_key)


@seeded
@given(st.builds(Bind, short, short, short, st.booleans()))
def test_a_bind_is_read_as_it_was_written_and_noise_proves_nothing(bind):
    assert (wire.parse(bind.encode()), Binds().add(bind)) == (bind, False)


@seeded
@given(st.data())
def test_no_changed_bit_of_a_key_session_or_signature_verifies(more):
    parts = [bytearray(part) for part in (HOST.blob, b"session", HOST.sign(b"session", "ssh-ed25519"))]
    assert verifies(*map(bytes, parts))
    part = more.draw(st.sampled_from(parts))
    part[more.draw(st.integers(0, len(part) - 1))] ^= 1 << more.draw(st.integers(0, 7))
    assert not verifies(*map(bytes, parts))


@pytest.mark.parametrize(
    ("binds", "host", "proof"),
    [
        ([], HOST, Proof.NONE),
        ([bind_to(OTHER, b"via", forwarding=True)], None, Proof.NONE),
        ([bind_to(HOST, b"s")], None, Proof.BOUND),
        ([bind_to(OTHER, b"via", forwarding=True), bind_to(HOST, b"s")], HOST, Proof.HOST_BOUND),
        ([bind_to(HOST, b"s")], OTHER, Proof.FORGED),
        ([bind_to(HOST, b"another session")], HOST, Proof.FORGED),
        ([bind_to(OTHER, b"t"), bind_to(HOST, b"s")], HOST, Proof.FORGED),
        ([bind_to(OTHER, b"s", forwarding=True), bind_to(HOST, b"s")], HOST, Proof.FORGED),
        ([bind_to(OTHER, bytes([n]), forwarding=True) for n in range(16)] + [bind_to(HOST, b"s")], HOST, Proof.FORGED),
    ],
)
def test_what_a_chain_of_binds_proves(binds, host, proof):
    chain = Binds()
    for bind in binds:
        chain.add(bind)
    assert chain.proof_of(SignLogin(KEY.blob, b"", "ssh-ed25519", b"s", b"u", host and host.blob)) is proof


def test_just_one_case_is_signed_unasked_and_only_a_first_fitting_request_is_asked_about():
    cases = [LoginFacts(proof, *rest) for proof in Proof for rest in itertools.product((True, False), repeat=3)]
    assert [case for case in cases if judge(case) is Handling.SIGN] == [LoginFacts(Proof.HOST_BOUND, True, False, True)]
    asked = [case for case in cases if judge(case) is Handling.ASK]
    assert len(asked) == 5 and all(case.is_announced and not case.is_used_up for case in asked)


def test_lifetimes_as_people_type_them():
    assert [parse_lifetime(text) for text in ("8h", " 1,5 Hours ", "30 min", "2 days")] == [28800, 5400, 1800, 172800]
    for text in ("8", "0 h", "2 years", "400 d", "1,000 s"):
        with pytest.raises(BadInput, match=r"not a length|too long"):
            parse_lifetime(text)

"""Keys, certificates, regions, clocks and lost connections."""

import threading
import time
import types

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.events import NeedNetwork, Notice
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import Secrets
from hpcferry.model.sites.checks import CheckResult, Step
from tests.endpoints.s3.faults import is_ours, refusal, sign_again
from tests.rig.buckets import save_site, use_keys
from tests.rig.center import eventually, free_port
from tests.rig.http_proxy import Answer, HangUp
from tests.rig.store_servers import GUEST_KEYS, KEYS
from tests.rig.trees import MIB, noise, snapshot, write


def check(ferry):
    return {found.step: found for found in ferry.engine.check(ferry.engine.site("s3").result()).result(60)}


def listed(ferry, place):
    return [entry.name.decode() for entry in ferry.list(place).entries]


@pytest.fixture
def no_keys(bucket, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)


def test_typed_keys_are_asked_for_again_if_wrong_and_then_kept(no_keys, ferry, bucket):
    ferry.answers = [Secrets(("UNKNOWN", "x")), Secrets((KEYS[0], "wrong")), Secrets((f" {KEYS[0]}", f"{KEYS[1]} "))]
    assert listed(ferry, bucket.at()) == []
    ferry.engine.disconnect_site("s3").result()
    assert listed(ferry, bucket.at()) == []
    problems = [question.problem for question in ferry.questions]
    assert (problems[0], "access key" in problems[1], "secret key" in problems[2], len(problems)) == ("", True, True, 3)


def test_a_script_without_keys_is_told_where_to_put_them(no_keys, command, bucket):
    result = command("ls", bucket.at())
    assert result.returncode != 0 and "AWS_ACCESS_KEY_ID" in result.stderr


def test_a_profile_comes_before_the_environment_and_a_missing_one_is_named(ferry, bucket, home, tmp_path, monkeypatch):
    use_keys(monkeypatch, ("OTHER", "keys"))
    with pytest.raises(LoginFailed, match="came from AWS_ACCESS_KEY_ID"):
        ferry.list(bucket.at())
    text = f"\ufeff[work]\r\naws_access_key_id = {KEYS[0]} \r\naws_secret_access_key={KEYS[1]}\r\n"
    write(tmp_path / "user/.aws/credentials", text.encode())
    save_site(home, "s3", type="s3", url=bucket.server.url, profile="work")
    assert listed(ferry, bucket.at()) == []
    save_site(home, "s3", type="s3", url=bucket.server.url, profile="wrok")
    with pytest.raises(LoginFailed, match="The choices are: work"):
        ferry.list(bucket.at())


def test_a_key_that_expires_stops_the_job_rather_than_failing_each_file(ferry, bucket, proxy, run):
    proxy.fault = lambda seen: refusal(403, "ExpiredToken") if seen.body and not is_ours(seen) else None
    ended = ferry.copy(run, bucket.at())
    assert ("has expired" in str(ended.error), ferry.reasons(ended)) == (True, {})


@pytest.mark.parametrize("starts_there", [False, True])
def test_a_key_that_is_limited_to_a_prefix_works_there(ferry, bucket, home, run, tmp_path, monkeypatch, starts_there):
    if bucket.server.kind != "ceph":
        pytest.skip("only the Ceph of the tests has a second user")
    bucket.allow_guest("users/me/")
    bucket.put("users/others/secret")
    use_keys(monkeypatch, GUEST_KEYS)
    if starts_there:
        save_site(home, "s3", type="s3", url=f"{bucket.server.url}/{bucket.name}/users/me/")
        assert check(ferry)[Step.LISTING].verdict is CheckResult.OK
        assert (listed(ferry, "s3:"), listed(ferry, bucket.at("users"))) == ([], ["me"])
        assert "denied" in ferry.reasons(ferry.copy(bucket.at("users"), tmp_path / "all"))[b"users"]
    write(run / "big", noise(9 * MIB))
    before = snapshot(run)
    assert ferry.move(run, bucket.at("users/me")).status.outcome == "3 files moved and verified"
    assert listed(ferry, bucket.at("users/me")) == ["run"]
    assert ferry.copy(bucket.at("users/me"), tmp_path / "back").status.state is JobState.DONE
    assert snapshot(tmp_path / "back/me/run") == before
    assert ferry.copy(tmp_path / "back", bucket.at("users/others")).status.state is JobState.FAILED
    assert "denied" in ferry.reasons(ferry.copy(bucket.at("users/others"), tmp_path))[b"others"]


def test_public_data_needs_no_key(no_keys, ferry, bucket, home, tmp_path):
    allowed = '"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject", "s3:ListBucket"]'
    resources = f'"arn:aws:s3:::{bucket.name}", "arn:aws:s3:::{bucket.name}/*"'
    policy = f'{{"Version": "2012-10-17", "Statement": [{{{allowed}, "Resource": [{resources}]}}]}}'
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    bucket.put("open/f")
    save_site(home, "s3", type="s3", url=bucket.server.url, anonymous=True)
    assert ferry.copy(bucket.at("open"), tmp_path).status.outcome == "1 file copied and verified"


def test_a_certificate_is_trusted_only_by_the_sites_ca_file_and_http_gets_a_warning(ferry, bucket, home, run):
    if not bucket.server.tls_url:
        pytest.skip("only the Ceph of the tests has TLS")
    ferry.list(bucket.at())
    assert ["not encrypted" in notice.message for notice in ferry.seen(Notice)] == [True]
    assert check(ferry)[Step.ENCRYPTION].verdict is CheckResult.LIMITED
    for ca_file, words in (("", "not trusted"), (run / "small", "no certificate"), (run / "none", "No such file")):
        save_site(home, "s3", type="s3", url=bucket.server.tls_url, ca_file=str(ca_file))
        found = check(ferry)
        assert (words in found[Step.ENCRYPTION].text, found[Step.LOGIN].verdict) == (True, CheckResult.SKIPPED)
    save_site(home, "s3", type="s3", url=bucket.server.tls_url, ca_file=bucket.server.ca_file)
    assert {found.verdict for found in check(ferry).values()} == {CheckResult.OK}
    assert ferry.copy(run, bucket.at()).status.state is JobState.DONE
    assert len(ferry.seen(Notice)) == 1


def test_a_wrong_address_is_explained(ferry, bucket, proxy, home):
    proxy.fault = lambda _: Answer(200, b"<html>Welcome</html>")
    assert "not a whole S3 listing" in check(ferry)[Step.LISTING].text
    save_site(home, "s3", type="s3", url=f"http://127.0.0.1:{free_port()}")
    assert "accepts no connection" in check(ferry)[Step.PORT].text


def test_the_region_is_taken_from_the_stores_complaint(ferry, bucket, proxy, run):
    def fault(request):
        if "/elsewhere-1/s3/" not in request.headers["authorization"]:
            return Answer(400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>elsewhere-1</Region></Error>")
        return sign_again(request)

    proxy.fault = fault
    assert ferry.copy(run, bucket.at()).status.state is JobState.DONE


def test_a_clock_that_is_an_hour_off_is_mentioned_and_does_no_harm(ferry, bucket, run, monkeypatch):
    wrong = types.SimpleNamespace(time=lambda: time.time() + 3600, monotonic=time.monotonic)
    for module in ("endpoints.s3.api", "model.files.manners"):
        monkeypatch.setattr(f"hpcferry.{module}.time", wrong)
    assert ferry.copy(run, bucket.at()).status.state is JobState.DONE
    assert any("clock differs" in notice.message for notice in ferry.seen(Notice))


@pytest.mark.parametrize("others_answer", [False, True], ids=["silent link", "slow request"])
def test_a_silent_link_is_noticed_but_a_slow_request_is_waited_for(
    ferry, bucket, proxy, run, monkeypatch, others_answer
):
    monkeypatch.setattr("hpcferry.endpoints.web.client.QUIET_SECONDS", 0.2)
    monkeypatch.setattr("hpcferry.endpoints.web.client.ANSWER_SECONDS", 60 if others_answer else 0.5)
    is_stuck, is_over = threading.Event(), threading.Event()

    def fault(request):
        if request.body == b"small":
            is_stuck.set()
        if is_stuck.is_set() and not is_over.is_set() and (request.body == b"small" or not others_answer):
            is_over.wait(60)
            if not others_answer:
                raise HangUp

    proxy.fault = fault
    ferry.start(run / "small", bucket.at())
    assert is_stuck.wait(60)
    proxy.requests.clear()
    eventually(lambda: len(proxy.requests) >= 3 if others_answer else ferry.seen(NeedNetwork))
    is_over.set()
    assert (ferry.end().status.state, bucket.contents()) == (JobState.DONE, {"small": b"small"})
    assert bool(ferry.seen(NeedNetwork)) != others_answer

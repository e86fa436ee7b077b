"""A direct transfer between a center and a store, from the window."""

import contextlib

from hpcferry.model.jobs.status import JobState
from tests.rig.buckets import save_site
from tests.rig.direct import Cluster
from tests.rig.presigned import StoreRelay
from tests.rig.user import words


def test_the_window_explains_the_temporary_addresses_and_verifies_what_the_center_fetched(
    open_window, centers, bucket, home, stack
):
    a = centers.start("a", kind=Cluster)
    relay = stack.enter_context(contextlib.closing(StoreRelay(bucket.server.url)))
    save_site(home, "s3", type="s3", url=relay.url)
    bucket.put("f", b"data")
    relay.hold()
    user = open_window(bucket.at(), a.at())
    user.select(user.left, "f")
    user.press("Shift+F5")
    explanation = words(user.dialog())
    assert "a fetches the files straight from s3. It does not get your secret key." in explanation
    assert "works for 12 hours" in explanation
    user.click("Start")
    user.until(lambda: "addresses work for at least 6 hours" in words(user.window.lower_panel.banner))
    relay.release()
    assert user.job(1, JobState.DONE).detail.text() == "1 file copied and verified"
    assert (a.root / "f").read_bytes() == b"data"

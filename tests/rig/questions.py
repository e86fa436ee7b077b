"""An example of each question that the engine can ask, for looking at its dialog."""

from hpcferry.model import questions
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.direct import DirectOffer, StoreOffer, Way
from hpcferry.model.jobs.hop import HopPlan
from hpcferry.model.jobs.request import Action, FollowedLink, Request
from hpcferry.model.questions import Prompt, SecretStorage

FINGERPRINT = "SHA256:n4bQgYhMfWWaL9qgxVrQFaO8TxsrC4Is0V1sFbDwCgg"


def example_questions(site, other, name):
    """Returns the questions by the names of their screens. They are about sending `name` from `site` to `other`."""
    source, folder = Location(site, b"/lustre/ocean/" + name), Location(other, b"/data/ocean")
    request = Request(Action.COPY, site, (source.path,), folder)
    new, old = (
        Entry(name, Kind.FILE, 14_000_000, 1_790_000_000, 0o644),
        Entry(name, Kind.FILE, 900, 1_780_000_000, 0o644),
    )
    no_slurm = {Way.SLURM: f"{site} has no Slurm."}
    return {
        "host key": questions.TrustHostKey(site, "data.hpc.example.org", "ED25519", FINGERPRINT),
        "password": questions.GiveSecrets(site, (Prompt("Password:"),), keeping=SecretStorage.KEYRING),
        "one-time code": questions.GiveSecrets(
            site, (Prompt("Code:"),), "Enter the code from your authenticator app.", "That was not accepted."
        ),
        "login in the browser": questions.LogInWithBrowser(
            site, "https://cloud.example.org/login", SecretStorage.KEYRING
        ),
        "security key": questions.Confirm(site, "Confirm user presence for key ED25519-SK", only_tells=True),
        "certificate": questions.RenewCertificate(site, "Your certificate has expired.", "step ssh login"),
        "conflict": questions.ResolveConflict(1, source, folder.child(name), new, old),
        "merge": questions.UpdateEarlierCopy((name,), folder),
        "link": questions.FollowLinks((FollowedLink(source.path, b"/pool/era5/" + name),)),
        "names on Windows": questions.SubstituteNames(name + b"_12:00", "Windows does not allow “:” in a name."),
        "no links": questions.LinksNotPossible("Windows allows links only in Developer Mode.", name, True),
        "write in place": questions.WriteInPlace(f"{other} does not allow renaming files."),
        "plan of a hop": questions.ConfirmHop(1, request, HopPlan(10**12, 4655, 2 * 10**11, 5, 9, 5, 400_000, False)),
        "switch the VPN": questions.SwitchAway(other, "Campus", (request.title,)),
        "direct": questions.ConfirmDirect(1, request, DirectOffer(site, other, "u123", True, {}, (), "", 8, 4)),
        "direct by a third site": questions.ConfirmDirect(
            1, request, DirectOffer("workstation", other, "u123", True, no_slurm, (other,), site, 8), is_switch=True
        ),
        "direct to a store": questions.ConfirmDirectWithStore(1, request, StoreOffer(site, other, True, 43200, True)),
        "direct is impossible": questions.StreamInstead(
            1, request, (f"{site} cannot reach {other}.", f"{other} cannot reach {site}."), third_site_may_help=True
        ),
        "edited meanwhile": questions.EditedMeanwhile(source, new),
    }

"""Makes sites of AWS profiles. Such a site names its profile, so it follows when the keys there are renewed."""

from hpcferry.config.aws_profiles import AwsProfile, read_profiles
from hpcferry.config.other_tools.remotes import amazon_url, store_from, unsupported
from hpcferry.model.sites.remotes import Remote, Tool

_AMAZONS_KEYS = ("AKIA", "ASIA")  # how the access keys that Amazon issues begin


def read() -> list[Remote]:
    return [_remote(name, profile) for name, profile in read_profiles().items()]


def _remote(name: str, profile: AwsProfile) -> Remote:
    if not (profile.access_key and profile.secret_key):
        return unsupported(Tool.AWS, name, "It has no keys of its own. Roles and single sign-on are not supported.")
    # Many users give a center's address only on the command line. Their requests must not go to Amazon.
    if not (url := profile.url or (amazon_url(profile.region) if profile.access_key.startswith(_AMAZONS_KEYS) else "")):
        reason = "It has no endpoint_url. Add an S3 site with the store's URL, and give it this AWS profile."
        return unsupported(Tool.AWS, name, reason)
    settings = {"url": url, "profile": name, "ca_file": profile.ca_file, "bucket_in_host": profile.bucket_in_host}
    return store_from(
        Tool.AWS, name, settings, remarks=["Its keys stay in your AWS settings, and are read from there."]
    )

"""A new bucket on a real S3 server, and a view of it through botocore's own client."""

import contextlib
import json
import secrets

import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError

from hpcferry.config.site_book import SiteBook
from hpcferry.model.sites.kinds import site_from
from hpcferry.system.home import prepare
from tests.rig.store_servers import KEYS

_CLIENT_CONFIG = Config(
    s3={"addressing_style": "path"},
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    proxies={},
)


def client_for(server):
    return botocore.session.Session().create_client(
        "s3", "us-east-1", endpoint_url=server.url, aws_access_key_id=KEYS[0], aws_secret_access_key=KEYS[1],
        config=_CLIENT_CONFIG,
    )  # fmt: skip


def use_keys(patch, keys=KEYS):
    patch.setenv("AWS_ACCESS_KEY_ID", keys[0])
    patch.setenv("AWS_SECRET_ACCESS_KEY", keys[1])


def save_site(home, name, **settings):
    """Saves a site of any kind, in place of an earlier site of that name."""
    prepare(home)
    SiteBook(home).save(site_from(name, settings), name)


class Bucket:
    def __init__(self, server, client):
        self.server = server
        self.client = client
        self.name = f"test-{secrets.token_hex(6)}"
        client.create_bucket(Bucket=self.name)

    def at(self, key="", site="s3"):
        return f"{site}:/{self.name}/{key}"

    def put(self, key, content=b"data", **options):
        self.client.put_object(Bucket=self.name, Key=key, Body=content, **options)

    def get(self, key):
        with contextlib.closing(self.client.get_object(Bucket=self.name, Key=key)["Body"]) as body:
            return body.read()

    def metadata(self, key):
        found = self.client.head_object(Bucket=self.name, Key=key)["Metadata"]
        return {name.lower(): value for name, value in found.items()}

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def contents(self):
        """Returns the content of each object, without the markers of folders."""
        return {key: self.get(key) for key in self.keys() if not key.endswith("/")}

    def uploads(self):
        """Returns the key of each unfinished upload, by its id."""
        listed = self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", ())
        return {upload["UploadId"]: upload["Key"] for upload in listed if self._has(upload)}

    def _has(self, upload):
        """MinIO also lists the uploads of other buckets."""
        with contextlib.suppress(ClientError):
            return bool(self.client.list_parts(Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"]))
        return False

    def allow_guest(self, prefix):
        """Gives the guest's key the rights to one prefix, and to nothing else."""
        allowed = {"Effect": "Allow", "Principal": {"AWS": ["arn:aws:iam:::user/guest"]}}
        resource, in_prefix = f"arn:aws:s3:::{self.name}", {"StringLike": {"s3:prefix": f"{prefix}*"}}
        statements = [
            allowed | {"Action": "s3:*", "Resource": f"{resource}/{prefix}*"},
            allowed | {"Action": "s3:ListBucket", "Resource": resource, "Condition": in_prefix},
        ]
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
        self.client.put_bucket_policy(Bucket=self.name, Policy=policy)

    def close(self):
        """Frees the space, because the server keeps all data in memory."""
        for upload, key in self.uploads().items():
            self.client.abort_multipart_upload(Bucket=self.name, Key=key, UploadId=upload)
        for key in self.keys():
            self.delete(key)

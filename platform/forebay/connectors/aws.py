"""Signs in to AWS for an account, and puts its errors into plain words."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError, NewConnectionError

from forebay.connectors import network
from forebay.connectors.base import FileChanged, Policy, SourceError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CONNECT_SECONDS = 5
_LIMITS = Config(
    connect_timeout=CONNECT_SECONDS,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 2},
)

_EXPIRED = "The session token has expired or is wrong. Give the account new credentials."
_CAUSES = {
    "InvalidAccessKeyId": "The store does not know this access key ID. Check the account's keys.",
    "SignatureDoesNotMatch": "The secret access key is wrong. Check the account's keys.",
    "ExpiredToken": _EXPIRED,
    "InvalidToken": _EXPIRED,
    "NoSuchBucket": "The bucket of {subject} does not exist. Check its name.",
    "AccessDenied": (
        "Access to {subject} was denied. Grant s3:ListBucket and s3:GetObject there, or give "
        "the account the bucket and folder that it has rights on."
    ),
    "InvalidObjectState": "{subject} is archived. Restore it in S3 first.",
    "PermanentRedirect": "The bucket of {subject} is in another region. Set the account's region.",
}
_CHANGED = {"PreconditionFailed", "NoSuchKey", "InvalidRange"}
_PASSING = {"SlowDown", "RequestTimeout", "Throttling"}


def s3_client(config: Mapping[str, str], policy: Policy) -> "S3Client":
    endpoint = config.get("endpoint") or None
    options = _LIMITS
    if endpoint:
        _check_endpoint(endpoint)
        options = options.merge(Config(s3={"addressing_style": "path"}))
    # A proxy would look the host up for itself, past the check.
    guarded = endpoint and not policy.trusted
    if guarded:
        options = options.merge(Config(proxies={}))
    if config["auth"] == "keys":
        # The server's AWS_ENDPOINT_URL is for its own credentials, and may be private.
        options = options.merge(Config(ignore_configured_endpoint_urls=True))  # type: ignore[call-arg]
    with explained("the store"):
        client = _session(config, policy).client("s3", endpoint_url=endpoint, config=options)
    if guarded:
        _guard(client, policy.networks)
    client.meta.events.register("before-parse.s3.ListObjectsV2", _read_objects)
    return client


def _read_objects(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Takes the objects out of a page before botocore, which is many times as slow at them."""
    if response_dict["status_code"] != 200:
        return
    page = ElementTree.fromstring(response_dict["body"])
    space = page.tag[: page.tag.find("}") + 1]
    if page.tag != f"{space}ListBucketResult":
        raise ResponseParserError("Not a listing")
    contents, key, size, tag, time = (
        space + name for name in ("Contents", "Key", "Size", "ETag", "LastModified")
    )
    customized_response_dict["Contents"] = [
        {
            "Key": item.findtext(key, ""),
            "Size": int(item.findtext(size, "")),
            "ETag": item.findtext(tag, ""),
            "LastModified": datetime.fromisoformat(item.findtext(time, "")),
        }
        for item in page.findall(contents)
    ]
    page[:] = [child for child in page if child.tag != contents]
    response_dict["body"] = ElementTree.tostring(page)


def _check_endpoint(endpoint: str) -> None:
    try:
        parts = urlsplit(endpoint)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.query or parts.fragment:
        raise SourceError("The endpoint must be a URL such as https://s3.example.com:9000.")


def _session(config: Mapping[str, str], policy: Policy) -> boto3.Session:
    region = config.get("region") or None
    if config["auth"] == "keys":
        if not config.get("access_key") or not config.get("secret_key"):
            raise SourceError("This account has no keys. Enter them again.")
        keys = (config["access_key"], config["secret_key"], config.get("session_token") or None)
        return boto3.Session(*keys, region_name=region)
    session = boto3.Session(region_name=region)
    if config["auth"] == "role":
        credentials = DeferredRefreshableCredentials(
            lambda: _assume(config["role_arn"], policy), "assume-role"
        )
        credentials.get_frozen_credentials()
        session._session._credentials = credentials  # type: ignore[attr-defined]
    elif not policy.trusted:
        raise SourceError("Only the operator may use the server's own credentials.")
    return session


def _assume(role: str, policy: Policy) -> dict[str, str]:
    # Always the server's own STS: a request signed by the server never goes to a tenant's host.
    sts = boto3.Session().client("sts", config=_LIMITS)

    def ask(**extra: Any) -> Any:
        try:
            return sts.assume_role(RoleArn=role, RoleSessionName="forebay", **extra)["Credentials"]
        except exceptions.ClientError as error:
            if error.response["Error"].get("Code") in ("AccessDenied", "ValidationError"):
                return None
            raise

    granted = ask(ExternalId=policy.external_id)
    advice = (
        f"Its trust policy must allow this server and require the external ID {policy.external_id}."
    )
    if not granted:
        raise SourceError(f"AWS did not let Forebay assume the role. {advice}")
    # A role that ignores the external ID could be anyone's, the operator's included.
    if not policy.trusted and ask():
        raise SourceError(f"The role can be assumed without an external ID. {advice}")
    return {
        "access_key": granted["AccessKeyId"],
        "secret_key": granted["SecretAccessKey"],
        "token": granted["SessionToken"],
        "expiry_time": granted["Expiration"].isoformat(),
    }


def _guard(client: Any, networks: Sequence[network.Network]) -> None:
    """Sends every connection of a client through the address check. botocore has no hook for it."""

    def connect(self: Any) -> socket.socket:
        try:
            return network.connect(self.host, self.port, networks, CONNECT_SECONDS)
        except OSError as error:
            raise NewConnectionError(self, "No connection") from error

    pools = client._endpoint.http_session._manager.pool_classes_by_scheme
    for scheme, pool in pools.items():
        connection = type("CheckedConnection", (pool.ConnectionCls,), {"_new_conn": connect})
        pools[scheme] = type("CheckedPool", (pool,), {"ConnectionCls": connection})


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """A store's own words are left out: they can echo keys, or a page of some other server."""
    path = subject if subject.startswith("/") and not subject.endswith("/") else ""
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if code in _CHANGED:
            raise FileChanged(subject) from error
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        other = f"The store answered HTTP {status} for {{subject}}. Check the account's settings."
        message = _CAUSES.get(code, other).format(subject=subject)
        passing = code in _PASSING or status >= 500 or status == 429
        raise SourceError(message, passing=passing, path=path) from error
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        message = "The server has no AWS credentials of its own. Set the AWS_* variables."
        raise SourceError(message) from error
    except exceptions.SSLError as error:
        raise SourceError("The store's TLS certificate is not valid for its host.") from error
    except (exceptions.ValidationError, exceptions.ParamValidationError, ValueError) as error:
        message = "The bucket, region, role or endpoint is not spelled as AWS allows. Check them."
        raise SourceError(message) from error
    except (
        exceptions.BotoCoreError,
        HTTPError,
        ResponseParserError,
        ElementTree.ParseError,
    ) as error:
        if isinstance(error.__context__, network.AddressRefused):
            raise SourceError(str(error.__context__)) from error
        message = "The store did not answer, or not as S3 does. Check the endpoint and the network."
        raise SourceError(message, passing=True) from error

"""Connection specs and flow specs: AEP's names for the kinds of source and of dataflow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from apps.api.envelopes import Items
from apps.api.errors import Refusal
from apps.api.fields import Text, shape
from apps.api.flow_shapes import Spec
from apps.api.operations import operation
from apps.api.paging import WHOLE, Listing
from apps.api.properties import Property
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json, present
from apps.dataflows.models import Dataflow
from apps.orgs.permissions import Permission
from forebay.connectors.registry import connector_class

BATCH_PROVIDER = "0ed90a81-07f4-4586-8190-b40eccef1c5a"
STREAMING_PROVIDER = "521eee4d-8cbe-4906-bb48-fb6bd4450033"
CONNECTION_STRING = "Connection String Based Authentication"


@dataclass(frozen=True)
class Source:
    id: str
    name: str
    # Each `auth.specName`, with the account's `auth` setting that it stands for, if it has one.
    ways: Mapping[str, str]
    # Each of `auth.params`, with the account's setting.
    params: Mapping[str, str]


_DATABASE = {
    "server": "host",
    "port": "port",
    "database": "database",
    "username": "user",
    "password": "password",
    "sslMode": "tls",
    "caCertificate": "ca_certificate",
    "clientCertificate": "client_certificate",
    "clientKey": "client_key",
}
_DATABASE_WAYS = {CONNECTION_STRING: "", "Basic Authentication": ""}

# By the kind of account. Uploads and folders of the server have no spec.
SOURCES = {
    "s3": Source(
        "ecadc60c-7455-4d87-84dc-2a0e293d997b",
        "amazon-s3",
        {"Access Key": "keys", "Assume Role": "role"},
        {
            "s3AccessKey": "access_key",
            "s3SecretKey": "secret_key",
            "s3SessionToken": "session_token",
            "roleArn": "role_arn",
            "bucketName": "bucket",
            "folderPath": "folder",
            "region": "region",
            "serviceUrl": "endpoint",
        },
    ),
    "postgresql": Source(
        "74a1c565-4e59-48d7-9d67-7c03b8a13137", "postgre-sql", _DATABASE_WAYS, _DATABASE
    ),
    "mysql": Source("26d738e0-8963-47ea-aadf-c60de735468a", "mysql", _DATABASE_WAYS, _DATABASE),
    "sftp": Source(
        "5f0c1d6e-3b7a-4c59-9e42-8a61d7b0c3f4",
        "sftp",
        {"Password": "password", "Private Key": "key"},
        {
            "host": "host",
            "port": "port",
            "hostKeyFingerprint": "host_key",
            "userName": "user",
            "password": "password",
            "privateKeyContent": "private_key",
            "passPhrase": "passphrase",
            "folderPath": "folder",
        },
    ),
    "http": Source(
        "bc7b00d6-623a-4dfc-9fdb-f1240aeadaeb",
        "Streaming Connection",
        {"Streaming Connection": ""},
        {
            "dataType": "data_type",
            "sourceId": "source_id",
            "authenticationRequired": "access",
            "allowedOrigins": "origins",
            "sharedSecret": "secret",
        },
    ),
}
LAKE = "c604ff05-7f1a-43c0-8e18-33bf874cb11c"

FILES, TABLES = "9753525b-82c7-4dce-8a9b-5ccfce2b9876", "14518937-270c-4525-bdec-c2ba7cce3860"
STREAM = "d8a6f005-7eaf-4153-983e-e8574508b877"
MAPPED_STREAM = "c1a19761-d2c7-4702-b9fa-fe91f0613e81"
# Each one's name, and the kinds of account that it reads.
FLOW_SPECS = {
    FILES: ("CloudStorageToAEP", ("s3", "sftp", "local")),
    TABLES: ("CRMToAEP", ("postgresql", "mysql")),
    STREAM: ("StreamToAEP", ("http",)),
    MAPPED_STREAM: ("MappedStreamToAEP", ("http",)),
}

SpecBody = shape("SpecBody", {"id": Text(100), "version": Text(100, required=False)})


def spec(id: str) -> Spec:
    return {"id": id, "version": "1.0"}


def connection_spec_of(kind: str) -> Spec | None:
    return spec(SOURCES[kind].id) if kind in SOURCES else None


def flow_spec_of(dataflow: Dataflow) -> Spec:
    if dataflow.selection.is_stream:
        is_mapped = dataflow.mapping and not dataflow.mapping.mapping.is_automatic
        return spec(MAPPED_STREAM if is_mapped else STREAM)
    return spec(TABLES if dataflow.selection.is_table else FILES)


def kind_of(given: Json) -> str:
    for kind, source in SOURCES.items():
        if source.id == given["id"]:
            return kind
    raise Refusal(400, "connectionSpec.id: Use the id of a source that /connectionSpecs lists.")


class AuthSpec(TypedDict):
    name: str
    type: str
    spec: Json


class ConnectionSpec(Spec):
    name: str
    providerId: str
    authSpec: list[AuthSpec]
    sourceSpec: NotRequired[Json | None]
    targetSpec: NotRequired[Json | None]
    attributes: Json


class FlowSpec(Spec):
    name: str
    providerId: str
    sourceConnectionSpecIds: list[str]
    targetConnectionSpecIds: list[str]
    attributes: Json


def _auth_spec(kind: str, way: str) -> AuthSpec:
    source = SOURCES[kind]
    declared = {setting.name: setting for setting in connector_class(kind).settings}
    settings = {
        name: declared[own]
        for name, own in source.params.items()
        if (when := declared[own].when) is None or when[0] != "auth" or when[1] == source.ways[way]
    }
    properties: Json = {
        name: {"type": "boolean" if setting.name == "access" else "string"}
        | {"title": setting.label, "description": setting.help, "writeOnly": setting.secret}
        for name, setting in settings.items()
    }
    required = [name for name, setting in settings.items() if setting.required]
    if way == CONNECTION_STRING:
        properties["connectionString"] = {"type": "string", "writeOnly": True}
        required = ["connectionString"]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": way, "type": way, "spec": schema}


def _params(*required: str) -> Json:
    properties = {name: {"type": "string"} for name in required}
    return {"spec": {"type": "object", "properties": properties, "required": list(required)}}


def _connection_specs() -> list[ConnectionSpec]:
    needs = {"postgresql": ["tableName"], "mysql": ["tableName"], "http": []}
    sources = [
        ConnectionSpec(
            id=source.id,
            version="1.0",
            name=source.name,
            providerId=STREAMING_PROVIDER if kind == "http" else BATCH_PROVIDER,
            authSpec=[_auth_spec(kind, way) for way in source.ways],
            sourceSpec=_params(*needs.get(kind, ["path"])),
            attributes={"category": connector_class(kind).category, "isSource": True},
        )
        for kind, source in SOURCES.items()
    ]
    lake = ConnectionSpec(
        id=LAKE,
        version="1.0",
        name="datalake",
        providerId=BATCH_PROVIDER,
        authSpec=[],
        targetSpec=_params("dataSetId"),
        attributes={"category": "Datasets", "isSource": False},
    )
    return [present(each) for each in (*sources, lake)]


def _flow_specs() -> list[FlowSpec]:
    return [
        FlowSpec(
            **spec(id),
            name=name,
            providerId=STREAMING_PROVIDER if "http" in kinds else BATCH_PROVIDER,
            sourceConnectionSpecIds=[SOURCES[kind].id for kind in kinds if kind in SOURCES],
            targetConnectionSpecIds=[LAKE],
            attributes={
                "isSourceFlow": True,
                "frequency": "streaming" if "http" in kinds else "batch",
            },
        )
        for id, (name, kinds) in FLOW_SPECS.items()
    ]


LISTING = Listing(WHOLE, {name: Property(name) for name in ("id", "name", "providerId")})
_UNKNOWN = "There is no spec with that id."


class ConnectionSpecs(SandboxEndpoint):
    @operation("List connection specs", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> Items[ConnectionSpec]:
        return {"items": self.page(_connection_specs()).rows}


class OneConnectionSpec(SandboxEndpoint):
    @operation("Read a connection spec", Permission.VIEW_SOURCES)
    def get(self, spec: str) -> Items[ConnectionSpec]:
        if not (found := [each for each in _connection_specs() if each["id"] == spec]):
            raise Refusal(404, _UNKNOWN)
        return {"items": found}


class FlowSpecs(SandboxEndpoint):
    @operation("List flow specs", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> Items[FlowSpec]:
        return {"items": self.page(_flow_specs()).rows}


class OneFlowSpec(SandboxEndpoint):
    @operation("Read a flow spec", Permission.VIEW_SOURCES)
    def get(self, spec: str) -> Items[FlowSpec]:
        if not (found := [each for each in _flow_specs() if each["id"] == spec]):
            raise Refusal(404, _UNKNOWN)
        return {"items": found}

"""Schema Registry."""

from apps.api.descriptors import Descriptors, OneDescriptor
from apps.api.registry import OneResource, Resources, Stats
from apps.api.routing import route

BASE = "/data/foundation/schemaregistry"
KIND = "/{container:tenant|global}/{kind:schemas|fieldgroups|mixins|classes|datatypes|behaviors}"

urlpatterns = [
    route("registry-stats", BASE + "/stats", Stats),
    route("descriptors", BASE + "/tenant/descriptors", Descriptors),
    route("descriptor", BASE + "/tenant/descriptors/{descriptor}", OneDescriptor),
    route("registry-list", BASE + KIND, Resources),
    route("registry-resource", BASE + KIND + "/{resource:path}", OneResource),
]

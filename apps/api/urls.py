"""Every path works with and without a trailing slash."""

from django.urls import re_path

from apps.api.data_access import BatchMeta
from apps.api.flows import Flows
from apps.api.runs import Runs
from apps.api.tokens import Token
from apps.api.views import Unknown

app_name = "api"

FLOW_SERVICE = "^data/foundation/flowservice"
EXPORT = "^data/foundation/export"

urlpatterns = [
    re_path(r"^ims/token/v[32]/?$", Token.as_view(), name="token"),
    re_path(rf"{FLOW_SERVICE}/flows/?$", Flows.as_view(), name="flows"),
    re_path(rf"{FLOW_SERVICE}/flows/(?P<dataflow>[\w-]+)/?$", Flows.as_view(), name="flow"),
    re_path(rf"{FLOW_SERVICE}/runs/?$", Runs.as_view(), name="runs"),
    re_path(rf"{FLOW_SERVICE}/runs/(?P<run>[\w-]+)/?$", Runs.as_view(), name="run"),
    re_path(rf"{EXPORT}/batches/(?P<batch>\w+)/meta/?$", BatchMeta.as_view(), name="batch-meta"),
    re_path(r"^(?:data|ims)/", Unknown.as_view(), name="unknown"),
]

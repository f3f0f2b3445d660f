from django.contrib.auth.views import LogoutView
from django.urls import include, path

from apps.portal import alerts, audit, dataflows, datasets, home, people, runs, schemas, sources
from apps.portal.wizard import data, details, mapping, source

_IN_SANDBOX = (
    ("", home.Home, "home"),
    ("sources/", sources.Sources, "sources"),
    ("accounts/new/", sources.AddAccount, "new-account"),
    ("accounts/<slug:account>/", sources.EditAccount, "account"),
    ("accounts/<slug:account>/test/", sources.CheckAccount, "account-test"),
    ("accounts/<slug:account>/browse/", source.Browse, "browse"),
    ("dataflows/", dataflows.Dataflows, "dataflows"),
    ("dataflows/new/", source.ChooseSource, "new-dataflow"),
    ("dataflows/<slug:dataflow>/", dataflows.DataflowPage, "dataflow"),
    ("dataflows/<slug:dataflow>/run/", dataflows.RunNow, "dataflow-run"),
    ("dataflows/<slug:dataflow>/upload/", dataflows.UploadAndRun, "dataflow-upload"),
    ("dataflows/<slug:dataflow>/settings/", dataflows.EditSettings, "dataflow-settings"),
    ("dataflows/<slug:dataflow>/format/", data.EditFormat, "dataflow-format"),
    ("dataflows/<slug:dataflow>/mapping/", mapping.EditMapping, "dataflow-mapping"),
    ("dataflows/<slug:dataflow>/alerts/", alerts.Subscribe, "dataflow-alerts"),
    ("drafts/<slug:dataflow>/data/", data.DataStep, "draft-data"),
    ("drafts/<slug:dataflow>/details/", details.DetailsStep, "draft-details"),
    ("drafts/<slug:dataflow>/mapping/", mapping.MappingStep, "draft-mapping"),
    ("drafts/<slug:dataflow>/review/", mapping.ReviewStep, "draft-review"),
    ("drafts/<slug:dataflow>/discard/", source.Discard, "draft-discard"),
    ("runs/", runs.Runs, "runs"),
    ("runs/<slug:run>/", runs.RunPage, "run"),
    ("runs/<slug:run>/failed-rows/", runs.FailedRows, "run-failed-rows"),
    ("runs/<slug:run>/manifest/", runs.Manifest, "run-manifest"),
    ("runs/<slug:run>/retry/", runs.Retry, "run-retry"),
    ("runs/<slug:run>/accept/", runs.Accept, "run-accept"),
    ("runs/<slug:run>/set-aside/", runs.SetAside, "run-set-aside"),
    ("datasets/", datasets.Datasets, "datasets"),
    ("datasets/<slug:dataset>/", datasets.DatasetPage, "dataset"),
    ("datasets/<slug:dataset>/download/", datasets.Download, "dataset-download"),
    ("batches/<slug:batch>/revert/", datasets.Revert, "batch-revert"),
    ("schemas/", schemas.Schemas, "schemas"),
    ("schemas/new/", schemas.AddSchema, "new-schema"),
    ("schemas/<slug:schema>/", schemas.SchemaPage, "schema"),
    ("schemas/<slug:schema>/edit/", schemas.EditSchema, "schema-edit"),
    ("alerts/", alerts.Alerts, "alerts"),
    ("audit/", audit.AuditLog, "audit"),
)

app_name = "portal"
urlpatterns = [
    path("", people.start, name="start"),
    path("sign-in/", people.SignIn.as_view(), name="sign-in"),
    path("sign-in/<secret>/", people.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(next_page="portal:sign-in"), name="sign-out"),
    path("profile/", people.profile, name="profile"),
    path(
        "o/<slug:org>/<slug:sandbox>/",
        include([path(route, view.as_view(), name=name) for route, view, name in _IN_SANDBOX]),
    ),
]

from apps.portal import accounts, sources
from apps.portal.wizard import data, details, mapping, review, schedule, settings, source, tables

IN_SANDBOX = (
    ("sources/", sources.Sources, "sources"),
    ("accounts/", sources.Accounts, "accounts"),
    ("accounts/new/", accounts.AddAccount, "new-account"),
    ("accounts/<slug:account>/", accounts.EditAccount, "account"),
    ("accounts/<slug:account>/test/", accounts.CheckAccount, "account-test"),
    ("accounts/<slug:account>/secret/", accounts.ChangeSecret, "account-secret"),
    ("accounts/<slug:account>/delete/", accounts.DeleteAccount, "account-delete"),
    ("accounts/<slug:account>/browse/", source.Browse, "browse"),
    ("accounts/<slug:account>/tables/", tables.Tables, "browse-tables"),
    ("dataflows/new/", source.ChooseSource, "new-dataflow"),
    ("dataflows/<slug:dataflow>/edit/", data.Edit, "dataflow-edit"),
    ("dataflows/<slug:dataflow>/format/", data.EditData, "dataflow-format"),
    ("dataflows/<slug:dataflow>/details/", settings.EditDetails, "dataflow-details"),
    ("dataflows/<slug:dataflow>/mapping/", mapping.EditMapping, "dataflow-mapping"),
    ("dataflows/<slug:dataflow>/schedule/", schedule.EditSchedule, "dataflow-schedule"),
    ("drafts/<slug:dataflow>/data/", data.DataStep, "draft-data"),
    ("drafts/<slug:dataflow>/details/", details.DetailsStep, "draft-details"),
    ("drafts/<slug:dataflow>/mapping/", mapping.MappingStep, "draft-mapping"),
    ("drafts/<slug:dataflow>/schedule/", schedule.ScheduleStep, "draft-schedule"),
    ("drafts/<slug:dataflow>/review/", review.ReviewStep, "draft-review"),
    ("drafts/<slug:dataflow>/dry-run/", review.TryDraft, "draft-dry-run"),
    ("drafts/<slug:dataflow>/discard/", source.Discard, "draft-discard"),
)

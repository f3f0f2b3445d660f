from apps.portal import sources
from apps.portal.wizard import data, details, mapping, review, source

IN_SANDBOX = (
    ("sources/", sources.Sources, "sources"),
    ("accounts/new/", sources.AddAccount, "new-account"),
    ("accounts/<slug:account>/", sources.EditAccount, "account"),
    ("accounts/<slug:account>/test/", sources.CheckAccount, "account-test"),
    ("accounts/<slug:account>/browse/", source.Browse, "browse"),
    ("dataflows/new/", source.ChooseSource, "new-dataflow"),
    ("dataflows/<slug:dataflow>/edit/", data.EditFormat, "dataflow-edit"),
    ("dataflows/<slug:dataflow>/schedule/", data.EditFormat, "dataflow-schedule"),
    ("dataflows/<slug:dataflow>/format/", data.EditFormat, "dataflow-format"),
    ("dataflows/<slug:dataflow>/mapping/", mapping.EditMapping, "dataflow-mapping"),
    ("drafts/<slug:dataflow>/data/", data.DataStep, "draft-data"),
    ("drafts/<slug:dataflow>/details/", details.DetailsStep, "draft-details"),
    ("drafts/<slug:dataflow>/mapping/", mapping.MappingStep, "draft-mapping"),
    ("drafts/<slug:dataflow>/review/", review.ReviewStep, "draft-review"),
    ("drafts/<slug:dataflow>/dry-run/", review.TryDraft, "draft-dry-run"),
    ("drafts/<slug:dataflow>/discard/", source.Discard, "draft-discard"),
)

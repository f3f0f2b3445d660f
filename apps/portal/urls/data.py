from apps.portal import datasets, home, schemas

IN_SANDBOX = (
    ("", home.Home, "home"),
    ("datasets/", datasets.Datasets, "datasets"),
    ("datasets/<slug:dataset>/", datasets.DatasetPage, "dataset"),
    ("datasets/<slug:dataset>/download/", datasets.Download, "dataset-download"),
    ("batches/<slug:batch>/revert/", datasets.Revert, "batch-revert"),
    ("schemas/", schemas.Schemas, "schemas"),
    ("schemas/new/", schemas.AddSchema, "new-schema"),
    ("schemas/<slug:schema>/", schemas.SchemaPage, "schema"),
    ("schemas/<slug:schema>/edit/", schemas.EditSchema, "schema-edit"),
)

import datetime

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.orgs.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("datasets", "0001_initial"),
        ("jobs", "0001_initial"),
        ("orgs", "0001_initial"),
        ("sources", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Dataflow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(blank=True, editable=False, max_length=64, unique=True),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("name", models.CharField(max_length=200)),
                ("slug", models.CharField(blank=True, editable=False, max_length=100)),
                ("description", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("enabled", "Enabled"),
                            ("disabled", "Disabled"),
                        ],
                        default="draft",
                        max_length=10,
                    ),
                ),
                ("disabled_reason", models.TextField(blank=True)),
                ("enabled_at", models.DateTimeField(blank=True, null=True)),
                (
                    "error_threshold",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=5,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                ("diagnostics", models.BooleanField(default=True)),
                (
                    "write_mode",
                    models.CharField(
                        choices=[
                            ("incremental", "Load what is new"),
                            ("reload", "Replace its rows with the whole table, or the newest file"),
                        ],
                        default="incremental",
                        max_length=12,
                    ),
                ),
                ("delta_column", models.TextField(blank=True)),
                (
                    "look_back",
                    models.DurationField(
                        default=datetime.timedelta(seconds=3600),
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(0))
                        ],
                    ),
                ),
                ("reconciles", models.BooleanField(default=True)),
                ("removes_deleted", models.BooleanField(default=False)),
                (
                    "on_change",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("add", "Add its rows to those of the earlier version"),
                            ("replace", "Replace the rows of the earlier version"),
                        ],
                        max_length=10,
                    ),
                ),
                ("row_filter", models.TextField(blank=True)),
                ("allows_warnings", models.BooleanField(default=False)),
                ("adds_new_columns", models.BooleanField(default=False)),
                ("columns_to_add", models.JSONField(blank=True, default=dict)),
                ("known_columns", models.JSONField(blank=True, default=list)),
                ("tags", models.JSONField(blank=True, default=list)),
                ("answers", apps.orgs.models.fields.OrderedJSONField(blank=True, default=dict)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="sources.selection",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "selection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="dataflows",
                        to="sources.selection",
                    ),
                ),
                (
                    "updated_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "updated_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Cursor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.JSONField(blank=True, default=dict)),
                ("reconciled_at", models.DateTimeField(blank=True, null=True)),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "taken",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="datasets.table",
                    ),
                ),
                (
                    "window",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="datasets.table",
                    ),
                ),
                (
                    "dataflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cursor",
                        to="dataflows.dataflow",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="DryRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(blank=True, editable=False, max_length=64, unique=True),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("received", models.BigIntegerField(default=0)),
                ("ingested", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("warnings", models.BigIntegerField(default=0)),
                ("rejected", models.BigIntegerField(default=0)),
                ("superseded", models.BigIntegerField(default=0)),
                ("inserted", models.BigIntegerField(default=0)),
                ("updated", models.BigIntegerField(default=0)),
                ("removed", models.BigIntegerField(default=0)),
                ("input_files", models.IntegerField(default=0)),
                ("input_bytes", models.BigIntegerField(default=0)),
                ("output_files", models.IntegerField(default=0)),
                ("output_bytes", models.BigIntegerField(default=0)),
                ("errors", models.JSONField(blank=True, default=list)),
                ("warning_list", models.JSONField(blank=True, default=list)),
                ("schema", apps.orgs.models.fields.OrderedJSONField()),
                ("mapping", models.JSONField()),
                ("format", models.JSONField()),
                ("diagnostics", models.BooleanField()),
                ("row_filter", models.TextField(blank=True)),
                ("allows_warnings", models.BooleanField(default=False)),
                ("key", models.JSONField(blank=True, default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Processing"),
                            ("success", "Success"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("bytes_read", models.BigIntegerField(default=0)),
                ("files_already_loaded", models.IntegerField(default=0)),
                ("files_set_aside", models.IntegerField(default=0)),
                ("files_left_out", models.IntegerField(default=0)),
                ("files_postponed", models.IntegerField(default=0)),
                ("files_without_data", models.IntegerField(default=0)),
                ("rows_already_loaded", models.BigIntegerField(default=0)),
                ("rows_missed", models.BigIntegerField(default=0)),
                ("rows_deleted_at_source", models.BigIntegerField(default=0)),
                ("new_columns", models.JSONField(blank=True, default=list)),
                ("vanished_columns", models.JSONField(blank=True, default=list)),
                ("added_columns", models.JSONField(blank=True, default=list)),
                ("retyped_fields", models.JSONField(blank=True, default=dict)),
                ("sample", models.JSONField(blank=True, default=list)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
                (
                    "dataflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dry_run",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "updated_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "updated_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("loaded", "Loaded"),
                            ("set_aside", "Set Aside"),
                            ("left_out", "Left Out"),
                            ("asked", "Asked"),
                            ("tried", "Tried"),
                            ("backlog", "Backlog"),
                        ],
                        default="set_aside",
                        max_length=10,
                    ),
                ),
                ("path", models.TextField()),
                ("version", models.TextField()),
                ("digest", models.TextField()),
                ("size", models.BigIntegerField(blank=True, null=True)),
                ("modified", models.DateTimeField(blank=True, null=True)),
                ("is_stale", models.BooleanField(default=False)),
                (
                    "dataflow",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ledger",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "input",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="datasets.batchinput",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "ledger entries",
            },
        ),
        migrations.CreateModel(
            name="Mapping",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(blank=True, editable=False, max_length=64, unique=True),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("is_automatic", models.BooleanField(default=False)),
                ("is_standalone", models.BooleanField(default=False)),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "updated_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "updated_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="MappingVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("rules", models.JSONField()),
                ("labels", models.JSONField(blank=True, default=dict)),
                (
                    "mapping",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="dataflows.mapping",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "schema",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="datasets.schema",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="dataflow",
            name="mapping",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="dataflows.mappingversion",
            ),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(blank=True, editable=False, max_length=64, unique=True),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("received", models.BigIntegerField(default=0)),
                ("ingested", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("warnings", models.BigIntegerField(default=0)),
                ("rejected", models.BigIntegerField(default=0)),
                ("superseded", models.BigIntegerField(default=0)),
                ("inserted", models.BigIntegerField(default=0)),
                ("updated", models.BigIntegerField(default=0)),
                ("removed", models.BigIntegerField(default=0)),
                ("input_files", models.IntegerField(default=0)),
                ("input_bytes", models.BigIntegerField(default=0)),
                ("output_files", models.IntegerField(default=0)),
                ("output_bytes", models.BigIntegerField(default=0)),
                ("errors", models.JSONField(blank=True, default=list)),
                ("warning_list", models.JSONField(blank=True, default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Processing"),
                            ("success", "Success"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("bytes_read", models.BigIntegerField(default=0)),
                ("files_already_loaded", models.IntegerField(default=0)),
                ("files_set_aside", models.IntegerField(default=0)),
                ("files_left_out", models.IntegerField(default=0)),
                ("files_postponed", models.IntegerField(default=0)),
                ("files_without_data", models.IntegerField(default=0)),
                ("rows_already_loaded", models.BigIntegerField(default=0)),
                ("rows_missed", models.BigIntegerField(default=0)),
                ("rows_deleted_at_source", models.BigIntegerField(default=0)),
                ("new_columns", models.JSONField(blank=True, default=list)),
                ("vanished_columns", models.JSONField(blank=True, default=list)),
                ("added_columns", models.JSONField(blank=True, default=list)),
                ("retyped_fields", models.JSONField(blank=True, default=dict)),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("person", "Person"),
                            ("schedule", "Schedule"),
                            ("command", "Command"),
                            ("retry", "Retry"),
                            ("stream", "Stream"),
                        ],
                        default="person",
                        max_length=10,
                    ),
                ),
                ("scheduled_for", models.DateTimeField(blank=True, null=True)),
                ("window_start", models.DateTimeField(blank=True, null=True)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("completed_at", models.DateTimeField(blank=True, null=True)),
                ("paths", models.JSONField(blank=True, default=list)),
                (
                    "accepted_rate",
                    models.DecimalField(blank=True, decimal_places=2, max_digits=5, null=True),
                ),
                ("asked_from", models.DateTimeField(blank=True, null=True)),
                ("asked_until", models.DateTimeField(blank=True, null=True)),
                ("is_resync", models.BooleanField(default=False)),
                ("is_reconciliation", models.BooleanField(default=False)),
                ("allows_empty", models.BooleanField(default=False)),
                ("is_replay", models.BooleanField(default=False)),
                ("replayed_batches", models.JSONField(blank=True, default=list)),
                ("is_correction", models.BooleanField(default=False)),
                (
                    "failed_step",
                    models.CharField(
                        blank=True,
                        choices=[("copy", "Copy"), ("promotion", "Promotion")],
                        max_length=10,
                    ),
                ),
                ("blocked_by", models.JSONField(blank=True, default=dict)),
                (
                    "corrections",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="sources.upload",
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
                (
                    "dataflow",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
                (
                    "retry_of",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="retries",
                        to="dataflows.run",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "updated_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "updated_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("worker", models.CharField(max_length=300)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("cause", models.TextField(blank=True)),
                ("next_at", models.DateTimeField(blank=True, null=True)),
                (
                    "sandbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="dataflows.run",
                    ),
                ),
            ],
            options={
                "ordering": ["run_id", "number"],
            },
        ),
        migrations.CreateModel(
            name="RunBatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "batch",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="run_link",
                        to="datasets.batch",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="batch_links",
                        to="dataflows.run",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "run batches",
            },
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "frequency",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("once", "Once"),
                            ("minute", "Minute"),
                            ("hour", "Hour"),
                            ("day", "Day"),
                            ("week", "Week"),
                            ("cron", "Cron"),
                        ],
                        default="once",
                        max_length=10,
                    ),
                ),
                (
                    "interval",
                    models.PositiveIntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                ("cron", models.CharField(blank=True, max_length=200)),
                ("time_zone", models.CharField(default="UTC", max_length=64)),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(blank=True, null=True)),
                ("backfill", models.BooleanField(default=True)),
                ("first_start", models.DateTimeField(blank=True, null=True)),
                ("next_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "dataflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedule",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Target",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(blank=True, editable=False, max_length=64, unique=True),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("is_standalone", models.BooleanField(default=False)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("description", models.TextField(blank=True)),
                ("remarks", models.JSONField(blank=True, default=dict)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="targets",
                        to="datasets.dataset",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "updated_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "updated_client",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orgs.apiclient",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="dataflow",
            name="target",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="dataflows",
                to="dataflows.target",
            ),
        ),
        migrations.AddConstraint(
            model_name="mappingversion",
            constraint=models.UniqueConstraint(
                fields=("mapping", "number"), name="mapping_version_is_unique"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["sandbox", "-created_at"], name="dataflows_r_sandbox_ca7502_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["sandbox", "-updated_at"], name="dataflows_r_sandbox_884b04_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["dataflow", "-updated_at"], name="dataflows_r_dataflo_d061f4_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["sandbox", "status", "-created_at"], name="dataflows_r_sandbox_c8b507_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("status", "failed"), ("failed__gt", 0), _connector="OR"),
                fields=["sandbox", "-created_at"],
                name="runs_with_failures",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["sandbox", "dataflow", "-created_at"], name="dataflows_r_sandbox_b3ddea_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["sandbox", "dataflow", "status", "-created_at"],
                name="dataflows_r_sandbox_1f5bcb_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["dataflow", "status", "-created_at"], name="dataflows_r_dataflo_c17e6b_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("status", "running"), models.Q(("trigger", "stream"), _negated=True)
                ),
                fields=("dataflow",),
                name="runs_of_a_dataflow_take_turns",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "running"), ("trigger", "stream")),
                fields=("dataflow",),
                name="stream_has_one_open_hour",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="attempt_is_unique"),
        ),
        migrations.AddIndex(
            model_name="runbatch",
            index=models.Index(fields=["sandbox", "run"], name="dataflows_r_sandbox_7fca38_idx"),
        ),
        migrations.AddConstraint(
            model_name="dataflow",
            constraint=models.UniqueConstraint(
                fields=("sandbox", "slug"), name="dataflow_slug_is_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="dataflow",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("state", "draft"),
                    models.Q(("mapping__isnull", False), ("target__isnull", False)),
                    _connector="OR",
                ),
                name="published_dataflow_is_whole",
            ),
        ),
    ]

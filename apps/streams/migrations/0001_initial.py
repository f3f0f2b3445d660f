import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("dataflows", "0001_initial"),
        ("datasets", "0001_initial"),
        ("jobs", "0001_initial"),
        ("orgs", "0001_initial"),
        ("sources", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32, unique=True)),
                ("request", models.CharField(max_length=32)),
                ("received_ms", models.BigIntegerField(db_index=True)),
                ("answer", models.TextField()),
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Stream",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("spooled_messages", models.BigIntegerField(default=0)),
                ("spooled_bytes", models.BigIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("problem", models.TextField(blank=True)),
                ("stalled_at", models.DateTimeField(blank=True, null=True)),
                ("run_tally", models.JSONField(blank=True, default=dict)),
                ("batch_tally", models.JSONField(blank=True, default=dict)),
                ("landed_at", models.DateTimeField(blank=True, null=True)),
                ("last_lag", models.DurationField(blank=True, null=True)),
                ("recent", models.JSONField(blank=True, default=dict)),
                ("listens_until", models.DateTimeField(blank=True, null=True)),
                ("sealed_sample", models.BinaryField(blank=True, default=bytes)),
                (
                    "batch",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="datasets.batch",
                    ),
                ),
                (
                    "dataflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stream",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="InletCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("messages", models.BigIntegerField(default=0)),
                ("size", models.BigIntegerField(default=0)),
                ("calls_succeeded", models.BigIntegerField(default=0)),
                ("calls_failed", models.BigIntegerField(default=0)),
                ("lacking_required", models.BigIntegerField(default=0)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sources.account",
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
                "constraints": [
                    models.UniqueConstraint(
                        fields=("account", "hour"), name="one_inlet_count_an_hour"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Parcel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("received_ms", models.BigIntegerField()),
                ("messages", models.IntegerField()),
                ("size", models.IntegerField()),
                ("sealed_lines", models.BinaryField()),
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
                    "stream",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parcels",
                        to="streams.stream",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["stream", "id"], name="streams_par_stream__bb185f_idx")
                ],
            },
        ),
    ]

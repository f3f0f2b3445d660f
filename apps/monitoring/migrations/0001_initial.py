import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("dataflows", "0001_initial"),
        ("datasets", "0001_initial"),
        ("orgs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pulse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("failing_since", models.DateTimeField(blank=True, null=True)),
                ("arrived_at", models.DateTimeField(blank=True, null=True)),
                ("silent_after", models.DateTimeField(blank=True, null=True)),
                (
                    "dataflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "failed_run",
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
            name="DailyCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("source", models.CharField(blank=True, max_length=30)),
                ("received", models.BigIntegerField(default=0)),
                ("ingested", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("output_bytes", models.BigIntegerField(default=0)),
                ("batches_succeeded", models.IntegerField(default=0)),
                ("batches_failed", models.IntegerField(default=0)),
                ("runs_succeeded", models.IntegerField(default=0)),
                ("runs_failed", models.IntegerField(default=0)),
                (
                    "dataflow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["sandbox", "hour", "source"], name="monitoring__sandbox_1fa8e3_idx"
                    ),
                    models.Index(
                        fields=["sandbox", "dataflow", "hour"],
                        name="monitoring__sandbox_5a867f_idx",
                    ),
                    models.Index(
                        condition=models.Q(("runs_failed__gt", 0)),
                        fields=["sandbox", "hour"],
                        name="dailycount_failures",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="DatasetSize",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("rows", models.BigIntegerField()),
                ("size", models.BigIntegerField()),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("sandbox", "dataset", "hour"), name="one_size_an_hour"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="HourlyCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("source", models.CharField(blank=True, max_length=30)),
                ("received", models.BigIntegerField(default=0)),
                ("ingested", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("output_bytes", models.BigIntegerField(default=0)),
                ("batches_succeeded", models.IntegerField(default=0)),
                ("batches_failed", models.IntegerField(default=0)),
                ("runs_succeeded", models.IntegerField(default=0)),
                ("runs_failed", models.IntegerField(default=0)),
                (
                    "dataflow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["sandbox", "hour", "source"], name="monitoring__sandbox_ba32b5_idx"
                    ),
                    models.Index(
                        fields=["sandbox", "dataflow", "hour"],
                        name="monitoring__sandbox_f00325_idx",
                    ),
                    models.Index(
                        condition=models.Q(("runs_failed__gt", 0)),
                        fields=["sandbox", "hour"],
                        name="hourlycount_failures",
                    ),
                ],
            },
        ),
    ]

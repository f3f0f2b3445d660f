import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.orgs.models.tenants


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("dataflows", "0001_initial"),
        ("datasets", "0001_initial"),
        ("orgs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Destination",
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
                ("channel", models.CharField(max_length=30)),
                ("name", models.CharField(max_length=254)),
                ("address", models.CharField(max_length=254)),
                ("sealed_secrets", models.TextField(blank=True, editable=False)),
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
            name="Incident",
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
                (
                    "rule",
                    models.CharField(
                        choices=[
                            ("failure", "Run failed"),
                            ("error_rate", "Error rate exceeded"),
                            ("warning_rate", "Warning rate exceeded"),
                            ("delay", "Run delayed"),
                            ("no_data", "No data arriving"),
                            ("volume", "Unusual volume"),
                            ("schema_change", "Source columns changed"),
                            ("expiry", "Failed rows expiring"),
                            ("disabled", "Dataflow disabled"),
                            ("stalled", "Runs not starting"),
                            ("start", "Run started"),
                            ("success", "Run succeeded"),
                            ("stream_completed", "Streaming run completed"),
                        ],
                        max_length=30,
                    ),
                ),
                ("summary", models.TextField()),
                ("changes", models.JSONField(blank=True, default=list)),
                ("occurrences", models.PositiveIntegerField(default=1)),
                ("resolved_at", models.DateTimeField(blank=True, null=True)),
                ("acknowledged_at", models.DateTimeField(blank=True, null=True)),
                (
                    "acknowledged_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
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
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incidents",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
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
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.CharField(default="email", max_length=30)),
                (
                    "public_id",
                    models.CharField(
                        db_index=True,
                        default=apps.orgs.models.tenants.new_uuid,
                        editable=False,
                        max_length=64,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("opened", "Opened"),
                            ("reminder", "Reminder"),
                            ("resolved", "Resolved"),
                            ("test", "Test"),
                        ],
                        default="opened",
                        max_length=10,
                    ),
                ),
                ("title", models.TextField(default="")),
                ("summary", models.TextField()),
                ("path", models.TextField(default="")),
                ("facts", models.JSONField(blank=True, default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("lane", models.CharField(default="", max_length=300)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sent", "Sent"),
                            ("not_sent", "Not sent"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("note", models.TextField(blank=True)),
                ("remind_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("read_at", models.DateTimeField(blank=True, null=True)),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="orgs.sandbox",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="alerts.destination",
                    ),
                ),
                (
                    "incident",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="alerts.incident",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="RuleSetting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "rule",
                    models.CharField(
                        choices=[
                            ("failure", "Run failed"),
                            ("error_rate", "Error rate exceeded"),
                            ("warning_rate", "Warning rate exceeded"),
                            ("delay", "Run delayed"),
                            ("no_data", "No data arriving"),
                            ("volume", "Unusual volume"),
                            ("schema_change", "Source columns changed"),
                            ("expiry", "Failed rows expiring"),
                            ("disabled", "Dataflow disabled"),
                            ("stalled", "Runs not starting"),
                            ("start", "Run started"),
                            ("success", "Run succeeded"),
                            ("stream_completed", "Streaming run completed"),
                        ],
                        max_length=30,
                    ),
                ),
                ("is_enabled", models.BooleanField(default=True)),
                (
                    "limit",
                    models.DecimalField(blank=True, decimal_places=2, max_digits=8, null=True),
                ),
                ("snoozed_until", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "dataflow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.CharField(default="email", max_length=30)),
                (
                    "rule",
                    models.CharField(
                        choices=[
                            ("failure", "Run failed"),
                            ("error_rate", "Error rate exceeded"),
                            ("warning_rate", "Warning rate exceeded"),
                            ("delay", "Run delayed"),
                            ("no_data", "No data arriving"),
                            ("volume", "Unusual volume"),
                            ("schema_change", "Source columns changed"),
                            ("expiry", "Failed rows expiring"),
                            ("disabled", "Dataflow disabled"),
                            ("stalled", "Runs not starting"),
                            ("start", "Run started"),
                            ("success", "Run succeeded"),
                            ("stream_completed", "Streaming run completed"),
                        ],
                        max_length=30,
                    ),
                ),
                (
                    "remind_hours",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(720),
                        ],
                    ),
                ),
                (
                    "dataflow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subscriptions",
                        to="dataflows.dataflow",
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="datasets.dataset",
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="alerts.destination",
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
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(
                fields=["sandbox", "-created_at"], name="alerts_inci_sandbox_064ffc_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["rule"], name="open_incidents"
            ),
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resolved_at", None)),
                fields=("dataflow", "rule"),
                name="one_open_incident",
            ),
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.UniqueConstraint(
                condition=models.Q(("dataflow", None), ("resolved_at", None)),
                fields=("sandbox", "rule"),
                name="one_open_incident_of_a_sandbox",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["lane"], name="waiting_deliveries"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                fields=["sandbox", "user", "channel", "read_at"],
                name="alerts_deli_sandbox_068339_idx",
            ),
        ),
        migrations.AddConstraint(
            model_name="rulesetting",
            constraint=models.UniqueConstraint(
                models.F("sandbox"),
                django.db.models.functions.comparison.Coalesce(
                    "dataflow", 0, output_field=models.BigIntegerField()
                ),
                models.F("rule"),
                name="one_setting",
            ),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.CheckConstraint(
                condition=models.Q(("user", None), ("destination", None), _connector="XOR"),
                name="subscription_has_one_recipient",
            ),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.CheckConstraint(
                condition=models.Q(("dataflow", None), ("dataset", None), _connector="OR"),
                name="subscription_has_one_subject",
            ),
        ),
    ]

"""One of everything, for the tests that visit every page."""

from types import SimpleNamespace

from apps.alerts.destinations import add_destination
from apps.dataflows.runs import start_dry_run
from apps.dataflows.services import create_draft
from apps.datasets.models import FieldGroup
from apps.datasets.schemas import add_identity, save_field_group
from apps.orgs.credentials import create_client, issue_token
from apps.orgs.invitations import invite
from apps.sources.accounts import create_account
from apps.sources.selections import save_format, select
from apps.sources.surveys import start_survey
from forebay.engine.formats.base import Format
from tests.factories import (
    MEMBER_MAPPING,
    dataflow_from,
    make_member,
    members_csv,
    operator,
    run_to_end,
)


def api_headers(sandbox, preset="engineer"):
    client, secret = create_client(sandbox, "Script", preset, actor=operator())
    return {
        "Authorization": f"Bearer {issue_token(client.public_id, secret)}",
        "x-api-key": client.public_id,
        "x-gw-ims-org-id": sandbox.organisation.public_id,
        "x-sandbox-name": sandbox.name,
    }


def populate(sandbox, s3):
    """A dataflow with a run that succeeded with bad rows and one that failed, and a draft."""
    actor, bucket = operator(), s3.new_bucket()
    settings = s3.account | {"bucket": bucket}
    account = create_account(sandbox, "s3", "Loyalty bucket", settings, actor=actor)
    s3.put(bucket, "loyalty/members.csv", members_csv(996, 4))
    selection = select(account, f"/{bucket}/loyalty/", actor=actor)
    # One row's tier cannot be calculated, which is a warning.
    tier = {
        "sourceType": "EXPRESSION",
        "source": 'id == "m1" ? 1 / 0 : tier',
        "destination": "tier",
    }
    mapping = [rule for rule in MEMBER_MAPPING if rule["destination"] != "tier"] + [tier]
    dataflow = dataflow_from(selection, mapping=mapping, error_threshold=10, allows_warnings=True)
    run = run_to_end(dataflow)
    start_dry_run(dataflow, actor=actor)

    drafted = select(account, f"/{bucket}/loyalty/members.csv", actor=actor)
    save_format(drafted, Format(), actor=actor)
    start_survey(drafted, actor=actor)
    s3.put(bucket, "loyalty/more.csv", members_csv(700, 300, first=1001))
    schema = dataflow.dataset.schema
    member = make_member(sandbox, "viewer").user.memberships.get()
    role = member.roles.get()
    invitation, _ = invite(
        sandbox.organisation, f"{role.public_id}@team.example", [role], by_email=False, actor=actor
    )
    fields = {"properties": {"city": {"type": "string"}}}
    group = FieldGroup(sandbox=sandbox, name="Address", definition=fields)
    save_field_group(group, actor=actor)
    return SimpleNamespace(
        group=group,
        member=member,
        role=role,
        invitation=invitation,
        account=account,
        dataflow=dataflow,
        draft=create_draft(drafted, "Draft", actor=actor),
        dataset=dataflow.dataset,
        schema=schema,
        identity=add_identity(schema, "id", "Member", primary=True, actor=actor),
        run=run,
        batch=run.batches[0],
        failed_run=run_to_end(dataflow),
        incident=dataflow.incidents.get(rule="failure"),
        destination=add_destination(sandbox, "email", "on-call@team.example", actor=actor)[0],
        client=create_client(sandbox, "Script", "viewer", actor=actor)[0],
    )

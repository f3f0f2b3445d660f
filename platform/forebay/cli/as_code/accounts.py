"""Applies accounts. One that the sandbox has stays as it is, unless the person names it."""

from copy import copy
from dataclasses import replace

from apps.sources.accounts import check_account, configure, create_account, update_account
from apps.sources.models import Account
from forebay.cli.as_code.dumping import account_spec
from forebay.cli.as_code.mistakes import Mistake, at, choices
from forebay.cli.as_code.plan import KEPT, UNCHANGED, Plan, Step, differences, find, give_slug
from forebay.cli.as_code.portable import secret_variable
from forebay.cli.as_code.shapes import AccountSpec
from forebay.cli.as_code.writing import plain
from forebay.connectors.base import Setting
from forebay.connectors.registry import connector_class, kinds

Values = dict[str, str]


def prepare_account(plan: Plan, slug: str, spec: AccountSpec) -> Values | None:
    """Its settings and secrets, tested, or None if it is to stay as it is. It saves nothing."""
    place, old = ("accounts", slug), find(Account, slug)
    declared = _declared(slug, spec)
    if old and old.kind == Account.UPLOAD:
        raise Mistake(place, "The sandbox keeps its uploads under this slug. Choose another.")
    if old and slug not in plan.updates:
        return None
    if old and old.kind != spec.kind:
        raise Mistake((*place, "kind"), f"An account keeps its kind, which here is {old.kind}.")
    values = {name: str(value) for name, value in spec.settings.items()}
    values |= _secrets(plan, slug, spec, declared, old)
    new = copy(old) or Account(sandbox=plan.sandbox, kind=spec.kind)
    new.name, new.description, new.is_trusted = spec.name, spec.description, spec.trusted
    with at(*place, "settings"):
        configure(new, values)
    if old and (account_spec(old), old.open_secrets()) == (account_spec(new), new.open_secrets()):
        return None
    if spec.trusted and slug not in plan.trusts:
        raise Mistake(
            (*place, "trusted"),
            "A trusted account can reach this server's folders, private networks and cloud role. "
            f"Check its settings and add --trust {slug}, or remove this line.",
        )
    with at(*place):
        check_account(new, actor=plan.actor)
    return values


def _declared(slug: str, spec: AccountSpec) -> tuple[Setting, ...]:
    place = ("accounts", slug)
    try:
        declared = connector_class(spec.kind).settings
    except (KeyError, ImportError, AttributeError):
        declared = ()
    if not declared:
        known = choices(spec.kind, (each.kind for each in kinds() if each.settings))
        raise Mistake((*place, "kind"), f"This is not a kind of account. {known}")
    secret = [each.name for each in declared if each.secret]
    public = [each.name for each in declared if not each.secret]
    for name in spec.settings:
        if name in secret:
            why = f"Keep secrets out of the file. Set {secret_variable(slug, name)} instead."
            raise Mistake((*place, "settings", name), why)
        if name not in public:
            why = f"This setting is not known. {choices(name, public)}"
            raise Mistake((*place, "settings", name), why)
    for number, name in enumerate(spec.secrets):
        if name not in secret:
            why = f"List the names of its secrets here. {choices(name, secret)}"
            raise Mistake((*place, "secrets", number), why)
    return declared


def _secrets(
    plan: Plan, slug: str, spec: AccountSpec, declared: tuple[Setting, ...], old: Account | None
) -> Values:
    is_moved = old is not None and any(
        (str(spec.settings.get(each.name, "")).strip() or each.default)
        != old.settings.get(each.name, each.default)
        for each in declared
        if each.is_host
    )
    saved = old.open_secrets() if old and not is_moved else {}
    found, unset = {}, []
    for each in declared:
        if not each.secret or (each.when and spec.settings.get(each.when[0]) != each.when[1]):
            continue
        variable = secret_variable(slug, each.name)
        if value := plan.environment.get(variable) or saved.get(each.name):
            found[each.name] = value
        elif each.required or each.name in spec.secrets:
            unset.append(variable)
    if unset:
        why = "Its host changes, so its saved secrets are not used. " if is_moved else ""
        raise Mistake(("accounts", slug, "secrets"), f"{why}Set {' and '.join(unset)}.")
    return found


def apply_account(plan: Plan, slug: str, spec: AccountSpec, values: Values | None) -> None:
    place, account = ("accounts", slug), find(Account, slug)
    if account and values is None:
        defaults = {each.name: each.default for each in connector_class(spec.kind).settings}
        own = account_spec(account)
        given = {k: str(v) for k, v in spec.settings.items() if str(v) not in ("", defaults[k])}
        ordered = {name: given[name] for name in defaults if name in given}
        wanted = replace(spec, settings=dict(ordered), secrets=own.secrets)
        found = [] if slug in plan.updates else list(differences(plain(own), plain(wanted)))
        advice = [f"To make these changes, add --update {slug}"] if found else []
        plan.steps.append(Step(KEPT if found else UNCHANGED, place, found + advice))
        return
    if values is None or (account and slug not in plan.updates):
        raise Mistake(place, "The account was changed meanwhile. Try again.")
    with plan.step(place, lambda: (row := find(Account, slug)) and account_spec(row)) as step:
        if account:
            before = account.open_secrets()
            account.description, account.is_trusted = spec.description, spec.trusted
            update_account(account, spec.name, values, actor=plan.actor)
            if account.open_secrets() != before:
                step.details.append("secrets: new values")
        else:
            account = create_account(
                plan.sandbox,
                spec.kind,
                spec.name,
                values,
                description=spec.description,
                as_tenant=not spec.trusted,
                actor=plan.actor,
            )
            give_slug(account, slug)

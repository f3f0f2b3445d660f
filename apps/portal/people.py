"""Where a person starts, and their own details."""

from typing import Any, cast

from allauth.account.adapter import get_adapter
from allauth.core import ratelimit
from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.models import SocialAccount
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from apps.orgs.actors import Actor
from apps.orgs.addresses import is_confirmed, pending_address
from apps.orgs.models import User
from apps.orgs.services import ask_for_address, update_profile
from apps.portal.forms import Form
from apps.portal.teams.signing_in import FROM_LINK, sign_in_options


@login_required
@require_safe
def start(request: HttpRequest) -> HttpResponse:
    if sandbox := Actor(cast(User, request.user)).sandboxes().first():
        return redirect(sandbox.portal_path)
    return render(request, "portal/no_sandbox.html")


class ProfileForm(Form):
    email = forms.EmailField(max_length=254, help_text="You sign in with it, and alerts go to it.")
    name = forms.CharField(max_length=200, required=False)
    password = forms.CharField(
        label="New password",
        help_text="At least 8 characters. Leave blank for no change.",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    current = forms.CharField(
        label="Current password",
        help_text="Needed to change your email or password.",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )

    def __init__(self, data: Any, user: User, *, from_link: bool) -> None:
        super().__init__(data, initial={"email": user.email, "name": user.name})
        self.user = user
        if from_link or not (user.password and user.has_usable_password()):
            del self.fields["current"]

    def clean(self) -> None:
        given = self.cleaned_data
        is_guarded = given.get("password") or given.get("email", "").lower() != self.user.email
        if is_guarded and "current" in given and not self.user.check_password(given["current"]):
            self.add_error("current", "Enter your current password.")


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def profile(request: HttpRequest) -> HttpResponse:
    # A copy, so that a refused change does not show in the page's frame.
    user = User.objects.get(pk=cast(User, request.user).pk)
    if request.method == "POST" and (
        refusal := ratelimit.consume_or_429(request, action="manage_email")
    ):
        return cast(HttpResponse, refusal)
    pending = pending_address(user)
    if request.POST.get("do") == "confirm" and user.email and settings.FOREBAY_SENDS_EMAIL:
        _confirm(request, user, pending.email if pending else user.email)
        return redirect("portal:profile")
    from_link = request.session.get(FROM_LINK) == user.pk
    form = ProfileForm(request.POST or None, user, from_link=from_link)
    facts = sign_in_options() | {
        "pending": pending,
        "is_confirmed": is_confirmed(user),
        "has_second_factor": is_mfa_enabled(user),
        "is_connected": SocialAccount.objects.filter(user=user).exists(),
    }
    if form.is_valid():
        with form.reporting():
            _save(request, user, form.cleaned_data)
            return redirect("portal:start")
    return render(request, "portal/profile.html", facts | {"form": form})


def _save(request: HttpRequest, user: User, given: dict[str, str]) -> None:
    email, password = given["email"].lower(), given["password"]
    is_moving = email != user.email
    # With no mail server, or no address yet to fall back on, the change cannot wait.
    must_wait = is_moving and settings.FOREBAY_SENDS_EMAIL and bool(user.email)
    with transaction.atomic():
        update_profile(
            user, email=user.email if must_wait else email, name=given["name"], password=password
        )
        if must_wait:
            ask_for_address(user, email)
    request.user = user
    update_session_auth_hash(request, user)
    messages.success(request, "Your profile is saved.")
    if password:
        request.session.pop(FROM_LINK, None)
    if must_wait:
        _confirm(request, user, email)
    elif password and not is_moving:
        get_adapter().send_notification_mail("account/email/password_changed", user)


def _confirm(request: HttpRequest, user: User, email: str) -> None:
    if not ratelimit.consume(request, action="confirm_email", key=email):
        messages.error(request, f"A link was sent to {email} just now. Try again in three minutes.")
        return
    ask_for_address(user, email).send_confirmation(request)
    messages.success(request, f"To confirm {email}, open the link that was sent to it.")

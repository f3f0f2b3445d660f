"""Signing in and out, and a person's own details."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_safe

from apps.orgs.actors import Actor
from apps.orgs.credentials import redeem_sign_in_link
from apps.orgs.models import User
from apps.orgs.services import update_profile
from apps.portal.forms import Form

FROM_LINK = "signed_in_by_link"


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That email and password do not match.",
    }


class SignIn(LoginView):
    template_name = "portal/sign_in.html"
    form_class = SignInForm

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        self.request.session.pop(FROM_LINK, None)
        return super().form_valid(form)


@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    user = redeem_sign_in_link(secret)
    if not user:
        return render(request, "portal/link_spent.html", status=410)
    login(request, user)
    request.session[FROM_LINK] = True
    return redirect("portal:start")


@login_required
@require_safe
def start(request: HttpRequest) -> HttpResponse:
    if sandbox := Actor(cast(User, request.user)).sandboxes().first():
        return redirect(sandbox.portal_path)
    return render(request, "portal/no_sandbox.html")


class ProfileForm(Form):
    email = forms.EmailField(help_text="You sign in with it, and alerts go to it.")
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
    form = ProfileForm(request.POST or None, user, from_link=FROM_LINK in request.session)
    if form.is_valid():
        given = form.cleaned_data
        with form.reporting():
            update_profile(
                user, email=given["email"], name=given["name"], password=given["password"]
            )
            request.user = user
            update_session_auth_hash(request, user)
            messages.success(request, "Your profile is saved.")
            return redirect("portal:start")
    return render(request, "portal/profile.html", {"form": form})

"""The Django admin as the operator's view across organisations."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin import AdminSite
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, URLResolver, path, reverse

from apps.orgs.actors import Actor
from apps.orgs.models import User
from apps.orgs.status import send_test_email, status
from forebay.engine.errors import Failure


class TestEmailForm(forms.Form):
    to = forms.EmailField()


class OperatorSite(AdminSite):
    site_header = site_title = "Forebay admin"
    index_title = "Every organisation"
    enable_nav_sidebar = False

    def get_urls(self) -> list[URLResolver | URLPattern]:
        return [path("status/", self.admin_view(self.status), name="status"), *super().get_urls()]

    def status(self, request: HttpRequest) -> HttpResponse:
        assert isinstance(request.user, User)
        form = TestEmailForm(request.POST or None, initial={"to": request.user.email})
        if form.is_valid():
            try:
                send_test_email(form.cleaned_data["to"], actor=Actor(request.user))
                messages.success(request, "The mail server took the test email.")
            except Failure as failure:
                messages.error(request, failure.message)
            return redirect("admin:status")
        context = self.each_context(request) | status() | {"title": "Status", "form": form}
        return render(request, "admin/status.html", context)

    # The portal's own pages do these, with their throttle, second factor and audit.
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.user.is_authenticated and not request.user.is_staff:
            raise PermissionDenied("Only the operator may use the admin.")
        return redirect_to_login(reverse("admin:index"))

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("portal:profile")

"""Observability."""

from django.urls import URLPattern

BASE = "/data/infrastructure/observability/insights"

urlpatterns: list[URLPattern] = []

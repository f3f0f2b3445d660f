"""Catalog."""

from django.urls import URLPattern

BASE = "/data/foundation/catalog"

urlpatterns: list[URLPattern] = []

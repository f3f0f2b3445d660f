"""Data Prep."""

from django.urls import URLPattern

BASE = "/data/foundation/conversion"

urlpatterns: list[URLPattern] = []

"""Batch Ingestion."""

from django.urls import URLPattern

BASE = "/data/foundation/import"

urlpatterns: list[URLPattern] = []

"""Schema Registry."""

from django.urls import URLPattern

BASE = "/data/foundation/schemaregistry"

urlpatterns: list[URLPattern] = []

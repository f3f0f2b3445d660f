from datetime import timedelta

import pytest
from django.utils import timezone

from apps.streams import counters
from tests.streams.sending import Inlet


@pytest.fixture
def inlet(sandbox):
    """An open one for raw messages, with one dataflow of members."""
    counters._gathered.clear()
    return Inlet(sandbox)


@pytest.fixture
def later(monkeypatch):
    """Holds the clock early in an hour, and moves it on by hours."""
    real, shift = timezone.now, [timedelta(minutes=61 - timezone.now().minute)]
    monkeypatch.setattr(timezone, "now", lambda: real() + sum(shift, timedelta()))
    return lambda hours: shift.append(timedelta(hours=hours))

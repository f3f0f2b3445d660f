"""A stream's sample, which stands in for the file that other dataflows are built from."""

from django import forms

from apps.portal.forms import Form


class SampleForm(Form):
    sample = forms.CharField(
        label="Paste a sample",
        help_text="One JSON message, or several. Include every field that you want to map.",
        widget=forms.Textarea(
            {
                "rows": 7,
                "class": "font-monospace",
                "spellcheck": "false",
                "placeholder": '{"id": "1017", "total": 19.90}',
            }
        ),
    )

"""An inlet, to which senders post messages. It has nothing to list or open."""

import re
from collections.abc import Iterator

from forebay.connectors.base import Connector, Entry, Setting, SourceError

SHORTEST_SECRET = 24
_ORIGIN = re.compile(r"\*|https?://(?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?")


class HttpConnector(Connector):
    kind = "http"
    label = "HTTP API"
    category = "Streaming"
    description = "Post JSON messages to an address, one by one or in batches."
    settings = (
        Setting(
            "data_type",
            "Messages",
            choices=(("raw", "Any JSON object"), ("xdm", "XDM, with the record in body.xdmEntity")),
            default="raw",
            locates=False,
        ),
        Setting(
            "access",
            "Who may send",
            choices=(("token", "Senders with a token"), ("open", "Anyone who has the address")),
            default="token",
            locates=False,
        ),
        Setting(
            "origins",
            "Browser origins",
            "Sites whose pages may send, such as https://shop.example, or * for all.",
            when=("access", "open"),
            locates=False,
        ),
        Setting(
            "secret",
            "Shared secret",
            "A token for senders that cannot use an API client. It works for this inlet only.",
            secret=True,
        ),
        Setting("source_id", "Source id", "Your own name for the sender.", locates=False),
    )

    @property
    def root(self) -> str:
        return "/"

    @property
    def is_xdm(self) -> bool:
        return self.config.get("data_type") == "xdm"

    @property
    def is_open(self) -> bool:
        return self.config.get("access") == "open"

    @property
    def origins(self) -> list[str]:
        given = self.config.get("origins", "").lower().replace(",", " ").split()
        return [origin.removesuffix("/") for origin in given]

    @property
    def secret(self) -> str:
        return self.config.get("secret", "")

    def children(self, folder: str) -> Iterator[Entry]:
        return iter(())

    def walk(self, folder: str) -> Iterator[Entry]:
        return iter(())

    def find(self, path: str) -> Entry:
        if path != self.root:
            raise SourceError("An inlet takes messages, so it has no path to choose.")
        return Entry(self.root)

    def test(self) -> list[str]:
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise SourceError(f"{origin} is not an origin. Write it as https://shop.example.")
        if self.secret and not re.fullmatch(rf"[!-~]{{{SHORTEST_SECRET},}}", self.secret):
            raise SourceError(
                f"A shared secret needs at least {SHORTEST_SECRET} ASCII characters and no spaces."
            )
        return ["Anyone who has this inlet's address can send to it."] if self.is_open else []

"""Runs the code of the API's entry page, as it is written, against a live server."""

import os
import re
import subprocess
from pathlib import Path

from tests.servers import FOREBAY

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


def test_walk_through_prints_what_the_page_shows(server, tmp_path):
    script = blocks("sh").replace("http://127.0.0.1:8000", server.url)
    path = f"{Path(FOREBAY).parent}{os.pathsep}{os.environ['PATH']}"

    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=server.environment | {"PATH": path, "no_proxy": "*"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert (done.returncode, done.stderr, done.stdout) == (0, "", blocks("json"))


def test_recipe_points_aepp_at_the_server(server):
    given = {"ORG_ID": server.org_id, "CLIENT_ID": server.client_id, "BASE": server.url}
    given["CLIENT_SECRET"] = server.secret

    exec(blocks("python"), given)
    from aepp.sandboxes import Sandboxes

    assert "prod" in [each["name"] for each in Sandboxes().getSandboxes()]

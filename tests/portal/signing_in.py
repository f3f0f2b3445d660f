"""People who are not signed in yet, and what they use to get in."""

import base64
import hashlib
import hmac
import json
import re
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from django.test import Client

from tests.portal.visiting import Visitor

PASSWORD = "tide-gate-42"


class Stranger(Visitor):
    def __init__(self, sandbox=None):
        self.sandbox, self.client = sandbox, Client()

    @property
    def user_id(self):
        found = self.client.session.get("_auth_user_id")
        return found and int(found)

    def sign_in(self, email, password=PASSWORD):
        return self.get("/sign-in/").submit(login=email, password=password)


def with_password(user):
    user.set_password(PASSWORD)
    user.save()
    return user


def link_in(text):
    """The path of the one link of Forebay's own in a page or an email."""
    text = text if isinstance(text, str) else text.get_content()
    (path,) = re.findall(r"http://127\.0\.0\.1:8000(/[^\s<]+)", text)
    return path


def code_for(key):
    """RFC 6238, as an authenticator app does it."""
    step = (int(time.time()) // 30).to_bytes(8)
    mac = hmac.digest(base64.b32decode(key), step, "sha1")
    number = int.from_bytes(mac[mac[-1] & 15 :][:4]) & 0x7FFFFFFF
    return f"{number % 10**6:06}"


class Provider(ThreadingHTTPServer):
    """An OpenID Connect provider, which signs in whoever `claims` describes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Endpoints)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims, self.challenges, self.audience = {}, {}, "forebay"
        self.secret = secrets.token_hex(32)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        url, provider = urlsplit(self.path), self.server
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
            provider.challenges[code] = asked["code_challenge"]
            query = urlencode({"code": code, "state": asked["state"]})
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{query}")
            self.end_headers()
        elif url.path == "/userinfo":
            self.answer(provider.claims)
        else:
            self.answer(
                {
                    "issuer": provider.url,
                    "authorization_endpoint": f"{provider.url}/authorize",
                    "token_endpoint": f"{provider.url}/token",
                    "userinfo_endpoint": f"{provider.url}/userinfo",
                    "jwks_uri": f"{provider.url}/keys",
                }
            )

    def do_POST(self):
        provider = self.server
        given = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(given["code_verifier"].encode()).digest())
        expected = (provider.challenges.pop(given["code"], None), provider.secret)
        if (proof.decode().rstrip("="), given["client_secret"]) != expected:
            return self.answer({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": provider.url, "aud": provider.audience, "iat": now, "exp": now + 60}
        token = jwt.encode(provider.claims | claims, provider.secret)
        return self.answer({"access_token": "t", "token_type": "Bearer", "id_token": token})

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass

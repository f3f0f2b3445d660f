"""Runs Forebay beside a stand-in S3 bucket and mail server, in a home that is thrown away."""

import logging
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from email import message_from_bytes, policy
from pathlib import Path

import boto3
from aiosmtpd.controller import Controller
from moto.server import ThreadedMotoServer


class Mailbox:
    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        print(f"\n--- Email to {message['To']} ---\n{message.get_body('plain').get_content()}")
        return "250 OK"


def members(first, bad):
    """1,000 made-up members, `bad` of them with points that are not a number."""
    chance = random.Random(first)
    numbers = range(first, first + 1000)
    spoilt = set(chance.sample(numbers, bad))
    lines = ["member_id,email,tier,points,joined"]
    for number in numbers:
        tier = chance.choice(["bronze", "silver", "gold"])
        points = chance.choice(["lots", "ten"]) if number in spoilt else chance.randrange(5000)
        joined = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        lines.append(f"M{number:05},member{number}@shop.example,{tier},{points},{joined}")
    return "\n".join(lines) + "\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def main():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3_port, mail_port = free_port(), free_port()
    ThreadedMotoServer("127.0.0.1", s3_port, verbose=False).start()
    Controller(Mailbox(), hostname="127.0.0.1", port=mail_port).start()
    endpoint = f"http://127.0.0.1:{s3_port}"
    s3 = boto3.Session("demo", "demo", region_name="us-east-1").client("s3", endpoint_url=endpoint)
    s3.create_bucket(Bucket="shop")
    s3.put_object(Bucket="shop", Key="loyalty/members.csv", Body=members(1, bad=4))
    s3.put_object(Bucket="shop", Key="loyalty/members-broken.csv", Body=members(1001, bad=300))
    print(f"S3 account: key ID demo, secret demo, bucket shop, endpoint {endpoint}")
    print("Emails are printed here.\n")

    own = ("FOREBAY_", "DATABASE_URL")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    with tempfile.TemporaryDirectory() as home:
        environment |= {"FOREBAY_HOME": home, "EMAIL_URL": f"smtp://127.0.0.1:{mail_port}"}
        forebay = Path(sys.executable).with_name("forebay")
        process = subprocess.Popen([forebay, "up", *sys.argv[1:]], env=environment)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: process.terminate())
        sys.exit(process.wait())


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main()

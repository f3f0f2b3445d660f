import json
import os
import subprocess
import sys


def forebay_eval(home, expression):
    command = [sys.executable, "-m", "forebay.cli", "eval", expression, "--sandbox", "prod"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env={**os.environ, "FOREBAY_HOME": str(home)}, **pipes)


def test_each_line_is_answered_as_it_arrives(tmp_path):
    with forebay_eval(tmp_path, "-a") as process:
        process.stdin.write(b'{"a": 3}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == {"value": -3, "warning": None}
        rest, _ = process.communicate(b'nonsense\n{"a": [1]}')

    assert [bool(json.loads(line)["warning"]) for line in rest.splitlines()] == [True, True]
    assert process.returncode == 1


def test_a_refused_expression_is_a_wrong_call(tmp_path):
    process = forebay_eval(tmp_path, "lowr(a)")

    assert b'Did you mean "lower"' in process.communicate(b"")[1]
    assert process.returncode == 2

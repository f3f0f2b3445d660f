import threading
import time

from tests.servers import wait_for
from tests.streams.live import Live, Sender


def test_killed_processes_lose_no_acknowledged_message_and_double_none(forebay):
    live, over = Live(forebay), threading.Event()
    sender = Sender(live, size=3, connections=4, with_keys=True)

    def keep_sending():
        while not over.wait(0.05):
            # In bursts, which spares the other tests, and always while a kill is near.
            until = time.monotonic() + 0.05
            sender.send(lambda until=until: over.is_set() or (is_calm and time.monotonic() > until))

    is_calm, thread = True, threading.Thread(target=keep_sending)
    thread.start()
    try:
        wait_for(lambda: live.rows)
        is_calm, before = False, len(sender.acknowledged)
        wait_for(lambda: len(sender.acknowledged) > before + 50)
        # Its folder is listed from the start of a landing until its commit.
        wait_for(lambda: live.query("SELECT id FROM datasets_stagingfolder"), pause=0.002)
        live.kill("worker")
        live.kill("web")
    finally:
        over.set()
        thread.join()
    live.start("worker")
    live.start("web")
    live.wait_until_landed()

    assert sender.unanswered and set(sender.acknowledged) <= set(live.stored()["request"])
    sender.send(lambda: False, only_again=True)
    live.wait_until_landed()
    expected = [(request, place) for request in range(sender.count) for place in range(3)]
    assert sorted(live.stored().rows()) == expected
    assert sum(n for [n] in live.query("SELECT ingested FROM dataflows_run")) == len(expected)
    # Landings ran on the worker's own threads, and so wait for none of its busy processes.
    [[name]] = live.query("SELECT worker FROM jobs_job WHERE kind = 'streams.land'")
    assert name.endswith(f":{live.processes['worker'].pid}")

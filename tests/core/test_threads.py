import threading
import time

import pytest

from noisydyn.core.threads import check_interrupt, thread_map


def test_results_keep_their_order():
    assert thread_map(lambda k: k * k, range(50)) == [k * k for k in range(50)]


def test_a_failure_stops_the_items_that_are_running(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    begun, finished = threading.Event(), []

    def work(item):
        if item == "fails":
            begun.wait(60)
            raise ZeroDivisionError
        begun.set()
        for _ in range(6000):
            check_interrupt()
            time.sleep(0.01)
        finished.append(item)

    with pytest.raises(ZeroDivisionError):
        thread_map(work, ["fails", "lasts"])
    assert not finished

"""One scheduler makes the batches of the commands and of the server."""

import concurrent.futures
import random
import threading

import pytest

from keras_transformer.engines.scheduler import Scheduler
from tests.helpers import backend_free

pytestmark = backend_free


def batches_of(count, lanes=2, batch_size=64):
    batches = []
    lengths = random.Random(0).sample(range(count), count)
    found = Scheduler(lanes, 8).map(
        "", lambda x: batches.append(x) or x, lengths, lengths, batch_size
    )
    assert found == lengths
    return sorted(batches, reverse=True)


def test_batches_are_even_and_sorted_by_length_and_a_few_sentences_stay_together():
    assert batches_of(130, lanes=1) == [
        [*range(x, y, -1)] for x, y in ((129, 85), (85, 42), (42, -1))
    ]
    assert list(map(len, batches_of(12))) == [12]
    assert len(batches_of(40)[0]) == 20


def test_work_for_one_lane_stays_in_the_callers_thread():
    def threads(lanes, count):
        run = lambda batch: [threading.get_ident()] * len(batch)  # noqa: E731
        return set(Scheduler(lanes).map("", run, [0] * count, [0] * count, 4))

    assert threads(1, 20) == threads(2, 4) == {threading.get_ident()}
    assert threading.get_ident() not in threads(2, 20)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_drops_the_rest_of_its_call_and_frees_the_lane(error):
    scheduler, batches = Scheduler(1 if error is KeyboardInterrupt else 2), []

    def fail(batch):
        batches.append(batch)
        raise error

    with pytest.raises(error):
        scheduler.map("", fail, [0] * 999, [0] * 999, 1)
    assert len(batches) <= 2 and scheduler.map("", list, [7], [1], 1) == [7]


@pytest.mark.parametrize("lanes", [1, 3])
def test_many_threads_get_their_own_results_from_no_more_than_the_lanes(lanes):
    scheduler, free = Scheduler(lanes, 2), threading.Semaphore(lanes)

    def negate(batch):
        assert free.acquire(blocking=False) and len(batch) <= 6
        threading.Event().wait(0.001)
        free.release()
        return [-item for item in batch]

    def call(seed):
        chance = random.Random(seed)
        items = chance.sample(range(999), chance.randint(0, 20))
        return scheduler.map("", negate, items, items, 6) == [-item for item in items]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(200)))

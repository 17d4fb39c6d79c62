from itertools import count, islice

import pytest

from stable_priors._util.threads import begun


def test_calls_come_in_order_and_few_run_ahead():
    items = count()
    calls = islice(begun(lambda n: n * n, items), 50)
    assert [(n, call.result()) for n, call in calls] == [(n, n * n) for n in range(50)]
    assert next(items) <= 58


def test_a_failure_is_raised_only_to_whoever_asks_for_that_result():
    (_, failed), (_, other) = begun(lambda n: 1 / n, [0, 2])
    assert other.result() == 0.5
    with pytest.raises(ZeroDivisionError):
        failed.result()

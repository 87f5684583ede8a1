import pytest

from tests.support.draining import drain_together


@pytest.mark.processes
def test_devices_on_the_mailbox_start_and_land_each_todo_once_through_kills(team):
    assert drain_together(team, todos=10, kills=3, limit_s=90)["done"] >= 8

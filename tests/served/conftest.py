import pytest
from mock_server import serving


@pytest.fixture
def server():
    with serving(lambda seen: "7") as running:
        yield running

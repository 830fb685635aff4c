import pytest

from tests.support.serving import serving


@pytest.fixture(scope="session")
def address():
    """A real server with the built-in providers."""
    with serving() as server:
        yield server.address


@pytest.fixture(scope="session")
def client(address):
    from callprep import Client

    with Client(address) as connected:
        yield connected

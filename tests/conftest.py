import pytest

from tests.support.serving import serving


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a server."""
    return (yield) + 1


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

import pytest

from tests.support.gtp import InProcessClient


@pytest.fixture
def create_client(small_model):
    """Yield a factory of GTP clients, and close them after the test."""
    clients = []

    def create_client(model=small_model, **options):
        clients.append(InProcessClient(model, **options))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


@pytest.fixture
def client(create_client):
    return create_client()

from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from asr_server import transcriber
from asr_server.jobs import runner, service
from tests.support.jobs import Served, StandIn
from tests.support.postgres import postgres


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(transcriber, "recording", stand_in := StandIn())
    monkeypatch.setattr(runner, "PAUSES", (0,))
    repeat = service.Service._repeat  # the chores come round ten times as often
    monkeypatch.setattr(
        service.Service, "_repeat", lambda self, seconds, *rest: repeat(self, seconds / 10, *rest)
    )
    return stand_in


@pytest.fixture
def serve(tmp_path, model):
    with ExitStack() as stack:
        yield lambda **given: Served(stack, **{"data_dir": tmp_path} | given)


@pytest.fixture(scope="session")
def cluster():
    with postgres() as server:
        yield server


@pytest.fixture
def postgresql(cluster):
    """The settings for an empty database."""
    engine = sa.create_engine(cluster.url.replace("postgresql", "postgresql+psycopg"))
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA IF EXISTS public, dbos CASCADE")
        connection.exec_driver_sql("CREATE SCHEMA public")
    engine.dispose()
    return {"database_url": cluster.url}


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def either(request):
    return {} if request.param == "sqlite" else request.getfixturevalue("postgresql")

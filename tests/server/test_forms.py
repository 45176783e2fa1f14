import pytest
from starlette.datastructures import FormData

from asr_server.server.forms import Asked, read_fields


@pytest.mark.parametrize(
    "name", ["keywords[]", "hotwords", "languages[]", "include[]", "timestamp_granularities[]"]
)
def test_an_empty_list_is_no_item(name):
    assert Asked.parse(read_fields(FormData([(name, "[]")]))) == Asked.parse({})


def test_an_empty_object_is_the_default_chunking():
    fields = read_fields(FormData([("chunking_strategy", "{}")]))
    assert Asked.parse(fields).options.detection == Asked.parse({}).options.detection

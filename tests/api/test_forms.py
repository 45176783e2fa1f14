import pytest
from starlette.datastructures import FormData

from asr_server.request import Request
from asr_server.server.forms import read_fields


@pytest.mark.parametrize(
    "name", ["keywords[]", "hotwords", "languages[]", "include[]", "timestamp_granularities[]"]
)
def test_an_empty_list_is_no_item(name):
    assert Request.parse(read_fields(FormData([(name, "[]")]))) == Request()


def test_an_empty_object_is_the_default_chunking():
    fields = read_fields(FormData([("chunking_strategy", "{}")]))
    assert Request.parse(fields).options() == Request().options()

import base64
import socket
import time

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from asr_server.errors import UnreadableAudio
from asr_server.jobs import webhooks
from tests.support.jobs import JOBS
from tests.support.receiver import SECRET, receiving
from tests.support.server import wait_for

OLD, OTHER = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in (1, 2))


@pytest.fixture
def serve(serve):
    return lambda **given: serve(**{"webhook_hosts": "127.0.0.1", "webhook_secret": SECRET} | given)


@pytest.mark.slow
def test_a_silent_receiver_delays_only_its_own_events(either, serve, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 999)
    monkeypatch.setattr(webhooks, "MOST_AT_ONCE", 6)
    served = serve(**either).work()
    with socket.create_server(("127.0.0.1", 0)) as silent, receiving() as receiver:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        for number in range(10):
            served.ended(served.submit(webhook_url=f"http://job:{number}@{host}/{number}"))
        id = served.submit(webhook_url=receiver.url).json()["id"]
        assert wait_for(lambda: receiver.events)[0]["data"]["id"] == id


def test_any_failure_is_a_failed_try(serve, monkeypatch):
    monkeypatch.setattr(webhooks, "BACK_OFF_SECONDS", (0,) * 10)
    post, faults = webhooks.Webhooks._post, [ImportError("No SOCKS support"), KeyError()]

    async def failing(self, job):
        if faults:
            raise faults.pop()
        return await post(self, job)

    monkeypatch.setattr(webhooks.Webhooks, "_post", failing)
    with receiving() as receiver:
        serve().work().submit(webhook_url=receiver.url)
        assert wait_for(lambda: receiver.events)[0]["type"] == "job.completed"


def test_retry_after_is_obeyed_and_pauses_differ(serve):
    served = serve().work()
    with receiving(429, 429) as receiver:
        receiver.headers["Retry-After"] = "1000"
        began, _ = time.time(), [served.submit(webhook_url=receiver.url) for _ in range(2)]

        def pauses():
            return [(job.webhook_due_at or 0) - began for job in served.service.store.select()]

        wait_for(lambda: min(pauses()) >= 1000)
    assert len(set(pauses())) == 2 and max(pauses()) < 1200 + time.time() - began


def test_each_name_has_its_own_secrets(serve):
    secrets = f"ana: {SECRET}, ana: {OLD}, {OTHER}"
    served = serve(api_keys="ana: a, bo: b", webhook_secret=secrets).work()
    with receiving() as receiver:
        served.submit("a", webhook_url=receiver.url)
        [(body, headers)] = wait_for(lambda: receiver.messages)
        assert Webhook(OLD).verify(body, headers) == Webhook(SECRET).verify(body, headers)
        with pytest.raises(WebhookVerificationError):
            Webhook(OTHER).verify(body, headers)
        receiver.secret = OTHER
        served.submit("b", webhook_url=receiver.url)  # the only caller with no secret by name
        wait_for(lambda: len(receiver.events) == 2)


def test_two_callers_never_share_a_secret(serve, caplog):
    refusal = serve(api_keys="ana: a, bo: b").submit("a", webhook_url="http://127.0.0.1:9/")
    assert refusal.status_code == 400 and "NAME: SECRET" in refusal.text
    assert "NAME: SECRET" in caplog.text


def test_the_event_of_a_retry_is_not_taken_for_a_repeat(serve, model):
    served, model.faults = serve().work(), [UnreadableAudio("No.")]
    with receiving() as receiver:
        id = served.submit(webhook_url=receiver.url).json()["id"]
        wait_for(lambda: receiver.events)
        served.http.post(f"{JOBS}/{id}/retry")
        failed, completed = wait_for(lambda: len(receiver.events) == 2 and receiver.events)
    assert (failed["type"], completed["type"]) == ("job.failed", "job.completed")
    assert failed["id"] != completed["id"]


def test_a_webhook_that_is_no_longer_allowed_does_not_bar_a_retry(serve, model, caplog):
    before, model.faults = serve().work(), [UnreadableAudio("No.")]
    with receiving() as receiver:
        id = before.ended(before.submit(webhook_url=receiver.url))["id"]
        wait_for(lambda: receiver.events)
        before.close()
        served, path = serve(webhook_hosts=[]).work(), f"{JOBS}/{id}/retry"
        assert served.http.post(path, data={"webhook_url": f"{receiver.url}?a"}).status_code == 400
        assert served.ended(served.http.post(path))["status"] == "completed"
        wait_for(lambda: "sends no webhooks" in caplog.text)
    assert len(receiver.events) == 1

"""Kill servers while they run jobs, and check that each job finishes once, with the right text."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

from tests.support.receiver import WEBHOOKS, receiving
from tests.support.server import wait_for


@contextmanager
def workers_paused(servers):
    with ExitStack() as stack:
        for server in servers:
            [worker] = server.workers()
            worker.suspend(), stack.callback(worker.resume)
        yield


def survive(launch, variables, clips, kills, seed, database=None, longest_life=4.0, **fields):
    """`launch` is like `started`, and each job is submitted with `fields`.

    With a `database` there are two replicas. One never comes back, and the database restarts.
    """
    chance, variables = random.Random(seed), variables | WEBHOOKS
    variables |= {"ASR_DATABASE_URL": database.url} if database else {}
    with ExitStack() as stack:
        receiver, servers = stack.enter_context(receiving()), []

        def start():
            servers.append(stack.enter_context(launch(variables=variables)))
            return servers[-1].wait_until_ready()

        server, lost = start(), database and start()
        with workers_paused(servers):  # on a slow machine, jobs would end as fast as they are sent
            ids = [
                (lost if lost and number % 2 else server).submit(
                    clip, webhook_url=receiver.url, **fields
                )
                for number, clip in enumerate(clips)
            ]
        unfinished = []  # at each kill
        for kill in range(kills):
            time.sleep(chance.uniform(0, longest_life))
            if database and kill == 0:
                database.stop()
                assert server.job(ids[0])["error"]["code"] == "jobs_unavailable"
                database.start()
                wait_for(lambda: lost.metric("asr_queue_depth"))
                lost.process.kill()
            unfinished.append(len(ids) - len({event["id"] for event in receiver.events}))
            server.process.kill()
            server = start()
        jobs = [server.ended(id) for id in ids]
        assert {job["status"] for job in jobs} == {"completed"}, [job["error"] for job in jobs]
        wait_for(lambda: {event["data"]["id"] for event in receiver.events} == set(ids))
        # A webhook may come twice. A second completion would have another time.
        assert len({(event["id"], event["timestamp"]) for event in receiver.events}) == len(ids)
        logged = Counter(
            id for each in servers for id in ids for _ in range(each.log.count(f"{id} status"))
        )
        assert max(logged.values()) == 1
        texts = [server.content(id).json()["text"] for id in ids]
        plain = {clip: server.transcribe(clip).text for clip in set(clips)}
        assert not any("Traceback" in each.log for each in servers), [each.log for each in servers]
        return unfinished, list(zip(texts, map(plain.get, clips), strict=True))

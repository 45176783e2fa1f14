"""Load, faults and bad input against real servers on loopback. Bounded. Exits 1 on a failure.

The digits model carries the bulk, since it is quick and every clip has a text of its own.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.mutations import mutated
from tests.support.digits import FOLDER, unseen
from tests.support.media import read, tiny_packets, wav
from tests.support.server import form_around, started, wait_for
from tests.support.speech import SENTENCES, say, talk


def usage(server) -> tuple[int, int]:
    """Megabytes and descriptors, of the front and the worker together."""
    processes = [psutil.Process(server.process.pid), *server.workers()]
    return sum(p.memory_info().rss for p in processes) >> 20, sum(p.num_fds() for p in processes)


def post_all(server, uploads, clients):
    def post(data):
        return server.post(data, headers={"Connection": "close"})

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(post, uploads))


def crowd(server):
    texts, clips = zip(*unseen(100), strict=True)
    alone, together = ([r.json()["text"] for r in post_all(server, clips, n)] for n in (1, 100))
    same, right = (sum(map(str.__eq__, together, other)) for other in (alone, texts))
    return (
        same == 100,
        f"100 clients: {same} got the text that they get alone, {right} exactly right",
    )


def soak(server):
    clips, marks = [clip for _, clip in unseen(500)], []
    for _ in range(4):
        assert {r.status_code for r in post_all(server, clips, 16)} == {200}
        time.sleep(1)
        marks.append(usage(server))
    flat = marks[-1][0] < marks[0][0] + 50 and marks[-1][1] <= marks[0][1]
    return flat, f"2,000 requests; MB and descriptors after each 500: {marks}"


def mutations(server):
    [window] = read(unseen(1)[0][1])[1]
    answers = post_all(server, mutated(window.samples, 1000), 8)
    statuses = Counter(answer.status_code for answer in answers)
    slowest = max(answer.elapsed.total_seconds() for answer in answers)
    sound = max(statuses) < 500 and not server.metric("asr_worker_restarts_total")
    return sound, f"1,000 mutations: {dict(statuses)}, the slowest in {slowest:.1f} s"


def schema(server):
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += [
            "--checks=not_a_server_error,response_schema_conformance,status_code_conformance"
        ]
        command += ["--seed=1", "--max-examples=100", "--request-timeout=30", "--no-color"]
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=900)
    [*_, summary] = result.stdout.partition("Seed:")[0].strip().splitlines()
    return not result.returncode, f"schemathesis: {result.stdout if result.returncode else summary}"


def kills(server):
    """Twice, under 16 clients that try again after a 503, while others hang up."""
    texts, clips = zip(*unseen(64), strict=True)
    expected = [r.json()["text"] for r in post_all(server, clips, 16)]
    body, statuses, recoveries, running = form_around(clips[0]), Counter(), [], True

    def client(number):
        while running:
            answer = server.post(clips[number := (number + 16) % len(texts)])
            own = not answer.is_success or answer.json()["text"] == expected[number]
            statuses[answer.status_code if own else "another text"] += 1
            with server.raw(len(body)) as deserter:
                deserter.sendall(body[: len(body) // (1 + number % 2)])
            time.sleep(0 if answer.is_success else 1)

    with ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(client, number) for number in range(16)]
        try:
            for restarts in (1, 2):
                time.sleep(5)
                killed = time.monotonic()
                server.workers()[0].kill()
                wait_for(lambda n=restarts: server.metric("asr_worker_restarts_total") == n, 150)
                recoveries.append(round(time.monotonic() - killed))
            time.sleep(3)
        finally:
            running = False
    for finished in clients:
        finished.result()
    wait_for(lambda: not server.metric("asr_requests_in_flight"), 10)
    hung_up = server.metric("asr_requests_total", outcome="hung_up")
    summary = f"Two kills: back in {recoveries} s; {dict(statuses)}; {hung_up:.0f} hang-ups"
    return statuses.keys() <= {200, 503}, summary


def fairness(server):
    body, clip = form_around(wav(talk(SENTENCES * 25))), wav(say(SENTENCES[1]))
    waits, probes = [], []
    alone = sorted(server.post(clip).elapsed.total_seconds() for _ in range(5))[2]
    before = server.metric("asr_finish_reasons_total")
    with ExitStack() as long_files:
        for _ in range(3):
            long_files.enter_context(server.raw(len(body))).sendall(body)
        for _ in range(10):
            time.sleep(3)
            waits.append(server.post(clip).elapsed.total_seconds())
            probes.append(server.http.get("/health").elapsed.total_seconds())
        windows = server.metric("asr_finish_reasons_total") - before - len(waits)
        assert server.metric("asr_requests_in_flight") == 3
    left = time.monotonic()
    wait_for(lambda: not server.metric("asr_requests_in_flight") and not server.spooled_uploads())
    [worker] = server.workers()
    wait_for(lambda: worker.cpu_percent(0.2) < 10)
    freed = time.monotonic() - left
    return max(waits) <= 4 and freed <= 2 and windows > 0, (
        f"Beside three long files, which did {windows:.0f} windows: a clip in "
        f"{sorted(waits)[5]:.1f} s at the median and {max(waits):.1f} at worst, {alone:.2f} "
        f"alone; /health in {1000 * max(probes):.0f} ms. Idle {freed:.1f} s after they hung up"
    )


def costly_files(server):
    clip = unseen(1)[0][1]
    with ThreadPoolExecutor(2) as pool:
        costly = [pool.submit(server.post, tiny_packets(1_000_000)) for _ in range(2)]
        time.sleep(1)
        wait = server.post(clip).elapsed.total_seconds()
    refusals = [answer.result() for answer in costly]
    return wait < 2 and {refusal.status_code for refusal in refusals} == {413}, (
        f"Beside two files of tiny packets: a clip in {wait:.1f} s. They were answered in "
        f"{max(refusal.elapsed.total_seconds() for refusal in refusals):.1f} s"
    )


def unloading(server):
    post_all(server, [wav(talk(SENTENCES * 3))] * 8, 8)
    wait_for(lambda: "Unloaded" in server.log and not server.workers())
    time.sleep(1)
    megabytes, answer = usage(server)[0], server.post(wav(say(SENTENCES[0])))
    return megabytes < 300 and answer.is_success, (
        f"Unloaded after eight long files: {megabytes} MB. The next clip took "
        f"{answer.elapsed.total_seconds():.0f} s"
    )


def main() -> int:
    plan = [
        (FOLDER, {}, [crowd, soak, mutations, costly_files, schema, kills]),
        ("openai/whisper-base", {"ASR_ENGINE": "vllm"}, [fairness]),
        ("openai/whisper-base", {"ASR_IDLE_UNLOAD_SECONDS": "20"}, [unloading]),
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of checks (default: all)")
    only, failed = parser.parse_args().only, False
    for model, variables, checks in plan:
        if checks := [check for check in checks if not only or check.__name__ in only]:
            with started("--model", model, variables=variables) as server:
                server.wait_until_ready()
                for check in checks:
                    passed, summary = check(server)
                    print("ok    " if passed else "FAILED", summary, flush=True)
                    failed |= not passed
                if "Traceback" in server.log:
                    print("FAILED Traceback" + server.log.partition("Traceback")[2][:6000])
                    failed = True
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())

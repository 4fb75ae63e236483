import asyncio
import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from types import SimpleNamespace

import pytest

import tlkit
from tests import tiny
from tlkit.data.examples import Example
from tlkit.jobs.serve.app import application
from tlkit.jobs.serve.batcher import Batcher
from tlkit.jobs.serve.page import page
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import inference_settings


def ask(port, body, path="/predict", method="POST", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def check_clients(port, predictor):
    requests = [[row["text"] for row in tiny.reviews(1 + seed % 5, seed)] for seed in range(96)]
    with ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(lambda inputs: ask(port, {"inputs": inputs}), requests))
    for inputs, (status, body) in zip(requests, answers, strict=True):
        assert status == 200 and json.loads(body) == [
            x | {"score": pytest.approx(x["score"], rel=1e-4)} for x in predictor.predict(inputs)
        ]


def check_options(port, run):
    """Requests with other options wait at the same time, and none gets another's."""
    texts, each = ["we met good", "Oslo Lima"], [{}, {"top_k": 2}, {"min_score": 0.999}, {"explain": True}] * 6
    inputs = [{"id": name, "text": text} for name, text in zip((7, "=b"), texts, strict=True)]
    with ThreadPoolExecutor(12) as clients:
        answers = list(clients.map(lambda options: json.loads(ask(port, {"inputs": inputs, **options})[1]), each))
    expected = [tlkit.load(run, **options).predict(texts) for options in each[:4]] * 6
    for found, own in zip(answers, expected, strict=True):
        assert [row.pop("id") for row in found] == [7, "=b"]
        assert [(list(row), row["label"]) for row in found] == [(list(row), row["label"]) for row in own]
    weights = [[word["weight"] for word in rows[3][0]["explanation"]] for rows in (answers, expected)]
    assert weights[0] == pytest.approx(weights[1], abs=1e-3)


def check_refusals(port):
    for body, status, cause in [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        (b"[" * 4000, 400, "not JSON"),
        ({"inputs": "a text"}, 422, "no list of inputs"),
        ({"inputs": ["a"], "beams": 2}, 422, "beams"),
        ({"inputs": ["a"], "top_k": "2"}, 422, "top_k"),
        ({"inputs": ["a"], "min_score": 2}, 422, "min_score"),
        ({"inputs": [{"id": [1], "text": "a"}]}, 422, "An id"),
        ({"inputs": ["a " * 100], "explain": True}, 413, "Explaining"),
        ({"inputs": [None]}, 422, "input 1"),
        ({"inputs": [["a", "b"]]}, 422, "reads single texts"),
        ({"inputs": [{"text": "a"}, "b"]}, 422, "one form"),
        ({"inputs": ["a"] * 9}, 413, "--max-inputs"),
        ({"inputs": ["a" * 5000]}, 413, "--max-bytes"),
        (iter([b" " * 3000] * 2), 413, "--max-bytes"),
    ]:
        found, answer = ask(port, body)
        assert (found, cause in json.loads(answer)["error"]) == (status, True), answer
    assert ask(port, None, method="GET")[0] == 405 and ask(port, {"inputs": []}) == (200, "[]")
    assert ask(port, {"inputs": ["a"]}, Host="other.example")[0] == 400


@pytest.mark.slow
def test_a_server_answers_many_clients_refuses_bad_input_and_finishes_on_sigterm(classifier):
    flags = ["--port", "0", "--max-inputs", "8", "--max-bytes", "5000", "--precision", "fp32", "--device", "cpu"]
    command = [sys.executable, "-m", "tlkit", "serve", "--model", classifier.path, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, _, port = server.stdout.readline().strip().rpartition(":")
            assert address == "http://127.0.0.1"
            health = json.loads(ask(port, None, "/health", "GET")[1])
            assert (health["labels"], health["model"]) == (["bad", "good"], classifier.path.name)
            assert "<textarea" in ask(port, None, "/", "GET")[1]
            check_options(port, classifier)
            check_clients(port, tlkit.load(classifier))
            check_refusals(port)
            body = b'{"inputs": ["very good"]}'
            with socket.create_connection(("127.0.0.1", port)) as late, late.makefile("rb") as answer:
                head = (
                    f"POST /predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {len(body)}"
                )
                late.sendall(f"{head}\r\n\r\n".encode())
                assert b"100" in answer.readline()  # The request has begun.
                server.send_signal(signal.SIGTERM)
                late.sendall(body)
                assert b'"label": "good"' in answer.read()
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_a_port_that_is_taken_is_named(classifier):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(tlkit.TlkitError, match="another --port"):
        tlkit.serve(model=classifier, port=other.getsockname()[1])


def stand_in(results, start=None):
    runtime = SimpleNamespace(processes=None, batch_tokens=1, device_type="cpu", precision="fp32", start=start)
    return SimpleNamespace(results=results, runtime=runtime, settings=SimpleNamespace(explain=False))


def test_a_short_request_passes_long_ones_and_abandoned_work_is_dropped():
    passes, has_begun, may_go_on = [], threading.Event(), threading.Event()

    def start(network, task, batches):
        has_begun.set(), may_go_on.wait(60), passes.extend(batches), time.sleep(0.001)
        return lambda: batches

    def results(examples, total, runner):
        return [SimpleNamespace(prediction=runner.start(None, None, list(x.text))()) for x in examples]

    async def clients():
        batcher, predictor = Batcher(), stand_in(results, start)
        long = [batcher.predict([Example(letter * 100_000)], predictor) for letter in "ab"]
        await asyncio.to_thread(has_begun.wait, 60)
        short = batcher.predict([Example("c")], predictor)
        may_go_on.set()
        assert await short == [["c"]] and not long[0].done()
        for answer in long:
            answer.cancel()
        await batcher._lanes[-1]._worker

    asyncio.run(clients())
    assert len(passes) < 50_000 and "b" not in passes


def test_a_server_stops_though_a_client_never_reads(classifier):
    command = [
        sys.executable,
        "-m",
        "tlkit",
        "serve",
        "--model",
        classifier.path,
        "--port",
        "0",
        "--max-bytes",
        "99000000",
    ]
    with subprocess.Popen([*command, "--long-text", "cut"], stdout=subprocess.PIPE, text=True) as server:
        try:
            port, body = int(server.stdout.readline().rpartition(":")[2]), json.dumps({"inputs": [" " * 2 * 10**7]})
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(
                    f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )
                assert client.recv(12) == b"HTTP/1.1 200"
                server.send_signal(signal.SIGTERM)
                assert server.wait(60) == 0
        finally:
            server.kill()


def test_an_ipv6_address_is_a_name_of_the_server(classifier):
    sent, scope = [], {"type": "http", "method": "GET", "path": "/health", "headers": [(b"host", b"[::1]:8000")]}

    async def send(message):
        sent.append(message)

    predictor = Predictor(inference_settings("serve", {"model": classifier}))
    asyncio.run(application(predictor, ["[::1]"])(scope, None, send))
    assert sent[0]["status"] == 200


def test_waiting_requests_share_a_batch_but_no_document_and_no_failure():
    batches = []

    def results(examples, total, runner):
        batches.append([x.document for x in examples])
        return [SimpleNamespace(prediction=1 / len(x.text)) for x in examples]

    async def together(*texts):
        batcher, predictor = Batcher(), stand_in(results)
        requests = (batcher.predict([Example(text, document=1)] * 2, predictor) for text in texts)
        return await asyncio.gather(*requests, return_exceptions=True)

    assert asyncio.run(together("a", "ab")) == [[1, 1], [0.5, 0.5]] and batches == [[0, 0, 1, 1]]
    good, bad = asyncio.run(together("a", ""))
    assert good == [1, 1] and isinstance(bad, ZeroDivisionError)


def test_the_page_runs_its_own_script_alone_and_writes_no_markup(classifier):
    answer = page(tlkit.load(classifier), "<img src=x>")
    html = answer.body.decode()
    script = html.partition("<script>")[2].partition("</script>")[0]
    assert (
        f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" in answer.headers["content-security-policy"]
    )
    assert "<img" not in html and "HTML" not in script and "data-explains" in html

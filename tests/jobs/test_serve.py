import asyncio
import http.client
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

import tlkit
from tests import tiny
from tlkit.data.examples import Example
from tlkit.jobs.serve.batcher import Batcher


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


def check_refusals(port):
    for body, status, cause in [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        (b"[" * 4000, 400, "not JSON"),
        ({"inputs": "a text"}, 422, "no list of inputs"),
        ({"inputs": ["a"], "top_k": 2}, 422, "top_k"),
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


def test_a_server_answers_many_clients_refuses_bad_input_and_finishes_on_sigterm(classifier):
    flags = ["--port", "0", "--max-inputs", "8", "--max-bytes", "5000", "--precision", "fp32", "--device", "cpu"]
    command = [sys.executable, "-m", "tlkit", "serve", "--model", classifier.path, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, _, port = server.stdout.readline().strip().rpartition(":")
            assert address == "http://127.0.0.1"
            assert json.loads(ask(port, None, "/health", "GET")[1])["labels"] == ["bad", "good"]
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


def test_waiting_requests_share_a_batch_but_no_document_and_no_failure():
    batches = []

    def results(examples, total):
        batches.append([x.document for x in examples])
        return [SimpleNamespace(prediction=1 / len(x.text)) for x in examples]

    async def together(*texts):
        batcher = Batcher(SimpleNamespace(results=results))
        requests = (batcher.predict([Example(text, document=1)] * 2) for text in texts)
        return await asyncio.gather(*requests, return_exceptions=True)

    assert asyncio.run(together("a", "ab")) == [[1, 1], [0.5, 0.5]] and batches == [[0, 0, 1, 1]]
    good, bad = asyncio.run(together("a", ""))
    assert good == [1, 1] and isinstance(bad, ZeroDivisionError)

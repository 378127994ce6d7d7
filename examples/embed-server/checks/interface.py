"""Checks embed-server's refusals, overload, deadlines, traces, options and shutdown."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from server import EMBEDDINGS, PATIENCE, Reply, Server, parser, serving, wait_until

BAD_BODIES: list[tuple[object, int, str]] = [
    (b"", 400, "JSON object"),
    (b'{"input": ', 400, "EOF"),
    (b'{"input": "\xff"}', 400, "not a valid request"),
    (b'{"input": "\\ud800"}', 400, "not a valid request"),
    (b'{"input": ' + b"[" * 10_000, 400, "recursion limit"),
    (["a", None, None], 400, "JSON object"),
    ({}, 400, "missing field `input`"),
    ({"input": None}, 400, "must be a string"),
    ({"input": [101, 102]}, 400, "must be a string"),
    ({"input": ""}, 400, "input 0 is empty"),
    ({"input": []}, 400, "`input` is empty"),
    ({"input": "a", "encoding_format": "hex"}, 400, "`float` or `base64`"),
    ({"input": "a", "dimensions": 3}, 400, "can only be 384"),
    ({"input": ["a", "a " * 511]}, 400, "input 1 has 513 tokens, and the limit is 512"),
    ({"input": "a" * 70_000}, 413, "70000 bytes"),
    ({"input": ["a"] * 2049}, 413, "2049 inputs"),
    ({"input": ["a " * 50] * 2}, 413, "over 100 tokens"),
    ({"input": "a" * (1 << 20)}, 413, "the body is over"),
]


def expect(reply: Reply, status: int, words: str) -> None:
    assert reply.status == status and words in reply.json()["error"]["message"], reply


def check_refusals(server: Server) -> None:
    for body, status, words in BAD_BODIES:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        expect(server.call("POST", EMBEDDINGS, data), status, words)
    expect(server.call("POST", EMBEDDINGS, b"{}", {"x-deadline-ms": "-1"}), 400, "x-deadline-ms")
    expect(server.call("GET", EMBEDDINGS), 405, "GET")
    expect(server.call("GET", "/v2"), 404, "/v2")
    expect(server.call("GET", "/debug/trace?seconds=nan"), 400, "seconds")
    assert server.metric('responses_total{status="413"}') == 4
    assert server.metric("batches_total") == 0


def check_deadline(server: Server) -> None:
    server.inject("latency/600000")
    expect(server.call("POST", EMBEDDINGS, b'{"input": "a"}', {"x-deadline-ms": "500"}), 504, "500")
    server.clear_faults()
    wait_until("the work is withdrawn", lambda: server.metric("device_tasks_pending") == 0)
    server.embed("a").vectors()


def check_failure(server: Server) -> None:
    server.inject("task/10")
    expect(server.embed("a"), 500, "injected")
    server.embed("a").vectors()


def check_trace(server: Server, pool: ThreadPoolExecutor) -> None:
    tracing = pool.submit(server.call, "GET", "/debug/trace?seconds=2")
    while not tracing.done():
        server.embed("a").vectors()
    trace = tracing.result().json()
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    assert {"linear", "attend", "pool"} <= {event.get("name") for event in events}


def check_overload_then_shutdown(server: Server, pool: ThreadPoolExecutor) -> None:
    """One slow batch holds the only stream, while the queue and then the seats fill up."""
    batches = server.metric("batches_total")
    server.inject("latency/600000")
    holder = pool.submit(server.call, "POST", EMBEDDINGS, b'{"input": "a"}', {"x-deadline-ms": "5000"})
    wait_until("a batch runs", lambda: server.metric("device_tasks_pending") > 40)
    assert server.metric("batches_total") == batches + 1
    server.clear_faults()
    admitted = [pool.submit(server.embed, "a " * 58)]
    wait_until("a text waits", lambda: server.metric("queued_tokens") == 60)
    refused = server.embed("a " * 58)
    expect(refused, 429, "the queue is full")
    assert refused.headers["retry-after"] == "1"
    admitted.append(pool.submit(server.embed, "a"))
    wait_until("another waits", lambda: server.metric("queued_tokens") == 63)
    expect(server.embed("a"), 429, "too many requests")

    server.process.terminate()
    assert holder.result().status == 504
    assert [len(request.result().vectors()) for request in admitted] == [1, 1]
    assert server.process.wait(PATIENCE) == 0


def check_options(binary: str) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = str(cache / "embed-server/sentence-transformers/all-MiniLM-L6-v2")
    with serving(binary, "--model", folder, "--max-tokens", "5", "--truncate") as server:
        assert server.embed("one two three four").vectors() == server.embed("one two three").vectors()
        expect(server.call("POST", "/debug/faults/loss"), 404, "there is no")
    for option, value, words in [
        ("--device", "abacus", "abacus"),
        ("--model", "../nowhere", "neither a folder nor"),
        ("--model", str(Path(__file__).parent), "config.json"),
    ]:
        command = [binary, "--port", "0", option, value]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert ended.returncode == 1 and words in ended.stderr, ended


def main() -> None:
    binary = parser(__doc__).parse_args().binary
    options = "--fault-injection --streams 1 --queue-tokens 100 --max-requests 3".split()
    with ThreadPoolExecutor(4) as pool, serving(binary, *options) as server:
        check_refusals(server)
        check_deadline(server)
        check_failure(server)
        check_trace(server, pool)
        check_overload_then_shutdown(server, pool)
    check_options(binary)
    print("the interface is as documented")


if __name__ == "__main__":
    main()

"""Measures embed-server beside onnxruntime on the same cores, and prints a Markdown table.

The server is measured over HTTP, with wrk on those cores too. onnxruntime is called in this
process, with no HTTP or JSON, and gets the best of several ways to batch the waiting texts.
"""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

from load import drive
from reference import VERSION, Reference, sentences
from server import Server, parser, serving, wait_until

# Clients, and the fewest and most tokens in a text.
WORKLOADS = [(1, 8, 40), (32, 8, 40), (8, 128, 256)]
SERVER_SECONDS = 8
PROFILE_SECONDS = 3
REFERENCE_SECONDS = 3


def measure_reference(
    reference: Reference, texts: list[str], clients: int, batch: int
) -> tuple[float, float]:
    """Each round takes one text from each client, sorted by length so that little is padded.

    A client asks again once it is answered, so on average it waits for one whole round.
    """
    supply, rounds, started = itertools.cycle(texts), list[float](), time.perf_counter()
    while (began := time.perf_counter()) - started < REFERENCE_SECONDS:
        rows = sorted(map(reference.tokens, itertools.islice(supply, clients)), key=len)
        for first in range(0, clients, batch):
            reference.run(rows[first : first + batch])
        rounds.append(time.perf_counter() - began)
    return len(rounds) * clients / sum(rounds), sorted(rounds)[int(len(rounds) * 0.99)] * 1e3


def measure_overhead(server: Server, texts: list[str], clients: int) -> float:
    """A run of its own, which also warms the server up."""
    with ThreadPoolExecutor(1) as pool:
        profile = pool.submit(server.call, "GET", f"/debug/profile?seconds={PROFILE_SECONDS}")
        drive(server, texts, clients, PROFILE_SECONDS)
    summary = profile.result().json()
    assert summary["tasks"] and not summary["dropped"], summary
    return float(summary["overhead_share"])


def main() -> None:
    options, server_options = parser(__doc__).parse_known_args()
    reference = Reference()
    print(f"{len(os.sched_getaffinity(0))} cores, onnxruntime {VERSION}\n")
    print("| Clients | Tokens | Requests/s | p99 | Runtime overhead | onnxruntime requests/s | p99 | Its best batch |")
    print("|---|---|---|---|---|---|---|---|")
    with serving(options.binary, *server_options) as server:
        for clients, fewest, most in WORKLOADS:
            texts = sentences(256, fewest, most)
            overhead = measure_overhead(server, texts, clients)
            load = drive(server, texts, clients, SERVER_SECONDS)
            assert set(load.statuses) == {200}, load
            wait_until("the server is idle", lambda: not server.metric("device_tasks_pending"))
            reference.embed(texts[:clients])
            batches = {1, min(8, clients), clients}
            runs = {size: measure_reference(reference, texts, clients, size) for size in batches}
            best = max(runs, key=lambda size: runs[size][0])
            ours = f"{load.per_second:.1f} | {load.p99_ms:.0f} ms | {overhead:.2%}"
            theirs = f"{runs[best][0]:.1f} | {runs[best][1]:.0f} ms | {best}"
            print(f"| {clients} | {fewest} to {most} | {ours} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()

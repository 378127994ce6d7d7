"""Drives a server with wrk."""

import json
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from server import EMBEDDINGS, PATIENCE, Server


@dataclass
class Load:
    statuses: Counter[int]
    per_second: float
    p99_ms: float


def drive(server: Server, texts: list[str], connections: int, seconds: int) -> Load:
    """Each connection asks for one text at a time. None may break or time out."""
    with tempfile.NamedTemporaryFile("w") as bodies:
        for text in texts:
            print(json.dumps({"input": text, "encoding_format": "base64"}), file=bodies, flush=True)
        script = Path(__file__).with_name("load.lua")
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", f"--timeout={PATIENCE:.0f}"]
        command += ["-s", str(script), server.url + EMBEDDINGS, "--", bodies.name]
        report = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert report["broken"] == 0, report
    statuses = Counter[int](dict(report["statuses"]))
    return Load(statuses, statuses[200] / report["seconds"], report["p99_ms"])

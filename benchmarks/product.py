"""Run the product as a user does, sampler and all, and read its record."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ProductRun:
    seconds: float
    values: dict[str, float]
    methods: dict[str, str]
    # Each workload's raw result, by phase.
    results: dict[str, dict]


def run_product(gpu: str, *options: str) -> ProductRun:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--hw-profile=auto",
            "--hw-level=quick",
            f"--hw-gpus={gpu}",
            *options,
        ]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - began
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-4000:]}{done.stderr}")
        latest = Path(folder, "gpuaccept-reports/latest")
        measurements = json.loads((latest / "run.json").read_text())["measurements"]
        lines = [
            json.loads(line)
            for file in latest.glob("evidence/workloads.jsonl")
            for line in file.read_text().splitlines()
        ]
        return ProductRun(
            seconds,
            {m["metric"]: m["value"] for m in measurements},
            {m["metric"]: f"{m['method']} {m['detail']}" for m in measurements},
            {line["phase"]: line["result"] for line in lines},
        )

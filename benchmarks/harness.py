"""Timing contenders in turns, each in a process of its own, so that drift hits all alike."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
TINY = SHARED / "models/yolov3-tiny/yolov3-tiny.weights"

os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ["PYTHONPATH"] = os.pathsep.join(
    [str(Path(__file__).parent), os.getenv("PYTHONPATH", "")]
)


def venv(name, *installs):
    """The interpreter of a peer's own venv, which is made on first use."""
    home = ROOT / f".venv-{name}"
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        for packages in installs:
            subprocess.run([home / "bin/pip", "install", "-q", *packages.split()], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def peak_mb():
    """This process's own peak. `ru_maxrss` can carry its parent's over."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def serve(job):
    """In a contender: run `job` whenever asked. It returns how many items it handled."""
    for _ in sys.stdin:
        began = time.perf_counter()
        count = job()
        print(
            "\nRESULT", json.dumps([(time.perf_counter() - began) / count, peak_mb()]), flush=True
        )


def race(commands, rounds=3, environment=None):
    """For each contender: median seconds an item, and peak megabytes. A first round warms up."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = {
        name: subprocess.Popen(
            list(map(str, command)), env=os.environ | (environment or {}), **pipes
        )
        for name, command in commands.items()
    }
    results = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, process in processes.items():
            print(file=process.stdin, flush=True)
            line = next(line for line in process.stdout if line.startswith("RESULT"))
            results[name].append(json.loads(line.removeprefix("RESULT")))
    for process in processes.values():
        process.communicate()
    return {
        name: (statistics.median(s for s, _ in own[1:]), own[-1][1])
        for name, own in results.items()
    }


def report(title, results):
    """One line, with each peer's time as a multiple of the first contender's."""
    (name, (ours, megabytes)), *peers = results.items()
    others = "".join(
        f" | {peer} {1e3 * seconds:.1f} ms, {seconds / ours:.2f}x" for peer, (seconds, _) in peers
    )
    print(f"{title}: {name} {1e3 * ours:.1f} ms, {megabytes:.0f} MB{others}", flush=True)


def run_chosen(cases):
    """Run the cases that the command line names, or all of them."""
    for name in sys.argv[1:] or cases:
        if name not in cases:
            sys.exit(f"choose from: {' '.join(cases)}")
        cases[name]()

"""Fuzzes each target until it has had so many seconds of CPU. Corpora and a ledger are kept, so runs add up."""

import argparse
import fcntl
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds

CORPUS = Path(__file__).resolve().with_name("corpus")
LONGEST = {"lmdb": 1 << 15, "gexf": 1 << 14}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_ledger(folder: Path) -> dict[str, dict[str, float]]:
    totals: dict[str, dict[str, float]] = {}
    with open(folder / "ledger.jsonl", "a+") as ledger:
        ledger.seek(0)
        for row in map(json.loads, ledger):
            total = totals.setdefault(row["target"], {"seconds": 0, "runs": 0, "findings": 0})
            for key in total:
                total[key] += row[key]
    return totals


def fuzz(fuzzer: Path, folder: Path, target: str, seconds: int, sample: int | None) -> bool:
    """One turn, which is written in the ledger. Says whether it found nothing."""
    corpus, words = folder / "corpora" / target, folder / f"{target}.dict"
    log = folder / f"{target}.log"
    corpus.mkdir(exist_ok=True)
    words.write_text(seeds.dictionary(target))
    flags = {"max_len": LONGEST.get(target, seeds.LARGEST), "dict": words}
    flags |= {"timeout": 600, "malloc_limit_mb": 1024, "print_final_stats": 1, "len_control": 0}
    flags |= {"artifact_prefix": folder / "findings" / f"{target}-"}
    before = cpu_seconds()
    # Each input is written to files, so those are best kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        start = Path(scratch, "sample") if sample else corpus
        if sample:
            start.mkdir()
            inputs = list(corpus.iterdir())
            for path in random.sample(inputs, min(sample, len(inputs))):
                shutil.copy(path, start)
        command = [fuzzer, *(f"-{key}={value}" for key, value in flags.items()), start, CORPUS / target]
        settings = {"HARDY_FUZZ": target, "TMPDIR": scratch, "ASAN_OPTIONS": "quarantine_size_mb=32"}
        with (
            log.open("w") as stream,
            subprocess.Popen(command, env=os.environ | settings, stderr=stream) as done,
        ):
            try:
                done.wait(seconds)
            except subprocess.TimeoutExpired:
                done.send_signal(signal.SIGUSR1)  # it ends after the input at hand
        if sample:
            shutil.copytree(start, corpus, dirs_exist_ok=True)
    output = log.read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: *(\d+)", output)
    row = {"target": target, "seconds": round(cpu_seconds() - before, 1), "runs": int(runs[1]) if runs else 0}
    with open(folder / "ledger.jsonl", "a") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        print(json.dumps(row | {"findings": int(done.returncode != 0)}), file=ledger)
    if done.returncode != 0:
        found = re.findall(r"Test unit written to (.*)", output)  # slow inputs come first
        kept = shutil.copy(log, f"{found[-1]}.log") if found else log
        print(f"{target}: a finding; see {kept}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="by default, all")
    parser.add_argument("--fuzzer", type=Path, required=True)
    parser.add_argument("--hardy", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="of corpora, findings and the ledger")
    parser.add_argument("--seconds", type=float, default=600, help="for each target, earlier runs included")
    parser.add_argument("--turn", type=int, default=60, help="the seconds of one run")
    parser.add_argument("--sample", type=int, help="start a turn from so many inputs; for a busy machine")
    parser.add_argument("--stop-file", type=Path, help="no turn begins while this file exists")
    options = parser.parse_args()
    folder, fuzzer = options.folder.resolve(), options.fuzzer.resolve()
    known = subprocess.run([fuzzer], capture_output=True, text=True, check=True).stdout.split()
    if set(options.targets) - set(known):
        parser.error(f"the targets are {', '.join(known)}")
    (folder / "findings").mkdir(parents=True, exist_ok=True)
    if not (folder / "corpora").exists():
        (folder / "corpora").mkdir()
        seeds.make(folder / "corpora", options.hardy)

    failed: set[str] = set()
    while not (options.stop_file and options.stop_file.exists()):
        totals = read_ledger(folder)
        had = {name: totals.get(name, {}).get("seconds", 0) for name in options.targets or known}
        waiting = [name for name in had if had[name] < options.seconds and name not in failed]
        if not waiting:
            break
        target = min(waiting, key=had.__getitem__)
        turn = min(options.turn, int(options.seconds - had[target]) + 5)
        if not fuzz(fuzzer, folder, target, turn, options.sample):
            failed.add(target)
    print(f"{'target':12} {'CPU seconds':>11} {'inputs':>11} {'findings':>8}")
    for name, total in sorted(read_ledger(folder).items()):
        print(f"{name:12} {total['seconds']:11.0f} {total['runs']:11,} {total['findings']:8}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Two ranks that can reach each other only by TCP, from network namespaces that the test makes."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import PROGRAM, hardy, network
from launching import largest_difference, launch, mpirun, needs_mpi

ADDRESSES = "192.0.2.1", "192.0.2.2"  # reserved for examples, and the two ends of one virtual cable


def ip(*words: str) -> str:
    return subprocess.run(["ip", *words], capture_output=True, text=True, timeout=30, check=True).stdout


@pytest.fixture
def spaces() -> Iterator[list[str]]:
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2")
    names, made = [f"hardy-{os.getpid()}-{i}" for i in range(2)], []
    try:
        try:
            for name in names:
                ip("netns", "add", name)
                made.append(name)
            ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "cable", "netns", names[1])
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces are not permitted here: {error.stderr.strip()}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/30", "dev", "cable")
            for device in "lo", "cable":
                ip("-n", name, "link", "set", device, "up")
        yield names
    finally:
        for name in made:
            ip("netns", "delete", name)


@needs_mpi
def test_training_across_two_network_namespaces(spaces: list[str]) -> None:
    agent = Path("enter").resolve()  # in the place of ssh
    agent.write_text(f'#!/bin/sh\nshift\nTMPDIR={agent.parent} exec ip netns exec {spaces[1]} sh -c "$*"\n')
    agent.chmod(0o755)
    settings = {"btl": "self,tcp", "btl_tcp_if_include": "cable", "oob_tcp_if_include": "cable"}
    start = ["ip", "netns", "exec", spaces[0], *mpirun(settings | {"plm_rsh_agent": str(agent)})]
    wide = {"type": "linear", "units": 600}
    model = network("wide.json", [1, 6, 6], wide, "batch_norm", "tanh", wide, "tanh", wide | {"units": 3})
    command = [
        "train",
        model,
        "--data",
        "data.npz",
        "--optimizer",
        "sgd",
        "--steps",
        20,
        "--batch",
        7,
        "--no-plots",
    ]
    hardy(*command, "--save", "one.npz")
    done = launch("--host", ",".join(ADDRESSES), PROGRAM, *command, "--save", "two.npz", "--json", start=start)
    assert json.loads(done.stdout)["ranks"] == 2
    assert largest_difference("one.npz", "two.npz") < 1e-5
    (link,) = json.loads(ip("-n", spaces[1], "-json", "-stats", "link", "show", "cable"))
    assert link["stats64"]["tx"]["bytes"] > 20 * 600 * 600 * 4

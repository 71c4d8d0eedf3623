"""LPUs on several ranks, against the same circuit in one process."""

from pathlib import Path

import numpy as np
import pytest
from circuits import random_2015, random_driver, write_gexf
from conftest import hardy, report
from launching import messages, needs_mpi, on_ranks, report_of_ranks
from test_sim import LEAKY

pytestmark = needs_mpi

KINDS = {"spike": True, "gpot": False}
WIRES = 6


def lpu_2015(name: str, rng: np.random.Generator, count: int) -> list[str]:
    """Some neurons of each kind become outputs, and some inputs."""
    nodes, edges = random_2015(rng, count, 5 * count)
    for kind, spiking in KINDS.items():
        members = [i for i, node in nodes.items() if node.get("spiking") == spiking]
        for place in range(WIRES):
            nodes[members[place]] |= {"public": True, "selector": f"/{name}/out/{kind}/{place}"}
            port = {
                "model": "port_in_spk" if spiking else "port_in_gpot",
                "selector": f"/{name}/in/{kind}/{place}",
            }
            nodes[members[WIRES + place]] = port
    edges = [edge for edge in edges if "port" not in nodes[edge[1]]["model"]]
    np.save(f"{name}.npy", rng.uniform(0, 0.05, (60, count)))
    return ["--lpu", write_gexf(f"{name}.gexf", nodes, edges), "--input", f"{name}={name}.npy"]


def ring() -> list[object]:
    """Three LPUs that feed each other, large enough that some tiles are one's alone; and one of the Driver."""
    rng, rows = np.random.default_rng(0), ["from,to"]
    arguments = [
        word for name, count in (("a", 700), ("b", 300), ("c", 60)) for word in lpu_2015(name, rng, count)
    ]
    for kind in KINDS:
        rows += [f"/{one}/out/{kind}[0:{WIRES}],/{other}/in/{kind}[0:{WIRES}]" for one, other in ("ab", "bc")]
        rows += [f"/c/out/{kind}/0,/a/in/{kind}[0:{WIRES}]"]
    Path("wires.csv").write_text("\n".join(rows))
    arguments += [
        "--lpu",
        write_gexf("d.gexf", *random_driver(rng, 12, 50, 1e-4)),
        "--stimulus",
        "d=step value=15",
    ]
    return ["sim", *arguments, "--dt", 1e-4, "--record", "V,g", "--every", 3, "--device", "cpu"]


def assert_same_files(first: str, second: str) -> None:
    a, b = np.load(first), np.load(second)
    assert a.files == b.files
    for name in a.files:
        np.testing.assert_array_equal(a[name], b[name], name)


@pytest.mark.parametrize("ranks, threads", [(2, 2), (3, 1)])
def test_ranks_change_no_bit_of_a_result_or_a_checkpoint(ranks: int, threads: int) -> None:
    command = [*ring(), "--pattern", "wires.csv", "--steps", 201]
    one = report(*command, "--out", "one.npz", "--checkpoint", "one.state")
    many = report_of_ranks(
        ranks,
        *command,
        "--threads",
        threads,
        "--out",
        "many.npz",
        "--checkpoint",
        "many.state",
        "--checkpoint-every",
        77,
    )
    assert_same_files("one.npz", "many.npz")
    assert_same_files("one.state", "many.state")
    assert {lpu.pop("rank") for lpu in many["lpus"].values()} == set(range(ranks))
    assert all(one["lpus"][name] == lpu | {"rank": 0} for name, lpu in many["lpus"].items())

    hardy(*ring(), "--steps", 201, "--out", "apart.npz")
    for name in "a/V", "b/V", "c/gpot", "b/spike":
        assert (np.load("apart.npz")[name] != np.load("one.npz")[name]).any()
    on_ranks(5 - ranks, *command, "--steps", 260, "--resume", "many.state", "--out", "many-rest.npz")
    hardy(*command, "--steps", 260, "--resume", "one.state", "--out", "one-rest.npz")
    assert_same_files("one-rest.npz", "many-rest.npz")


def test_a_nan_on_one_rank_stops_all_and_keeps_the_recording() -> None:
    write_gexf("a.gexf", {0: {**LEAKY, "public": True, "selector": "/a/0"}, 1: LEAKY, 2: LEAKY, 3: LEAKY})
    write_gexf("b.gexf", {0: {"model": "port_in_spk", "selector": "/b/0"}, 1: {**LEAKY, "extern": True}})
    Path("wires.csv").write_text("/a/0,/b/0\n")
    np.save("in.npy", np.where(np.arange(99) == 41, np.nan, 0))
    lpus = "--lpu", "a.gexf", "--lpu", "b.gexf", "--input", "b=in.npy", "--pattern", "wires.csv"
    done = on_ranks(3, "sim", *lpus, "--dt", 1e-4, "--steps", 99, "--out", "out.npz", status=1)
    idle, cause = messages(done)
    assert "1 of the 3 ranks" in idle and "LPU 'b': neuron '1' became NaN at step 41" in cause
    assert np.load("out.npz")["b/spike"].shape == (41, 2)

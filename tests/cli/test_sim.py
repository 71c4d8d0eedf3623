"""hardy sim."""

import gzip
import os
import subprocess
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pytest
from circuits import random_2015, random_driver, simulate_2015, simulate_driver, write_gexf
from conftest import PROGRAM, ROOT, hardy, refusal, report

LEAKY = {"model": "LeakyIAF", "spiking": True, "V": -0.03, "Vr": -0.067, "Vt": -0.025, "R": 1, "C": 0.002}


def run(*arguments, steps=200, dt=1e-4, out="out.npz"):
    hardy("sim", *arguments, "--dt", dt, "--steps", steps, "--out", out)
    return dict(np.load(out)) if out.endswith(".npz") else None


def assert_close(got, want):
    assert want["spike"].sum() > 5
    for name, values in want.items():
        np.testing.assert_allclose(got[f"a/{name}"], values, 0, 1e-9 * abs(values).max(), err_msg=name)


def circuit_2015(seed, count=20, synapses=90):
    rng = np.random.default_rng(seed)
    nodes, edges = random_2015(rng, count, synapses)
    np.save("in.npy", rng.uniform(0, 0.05, (60, count)))
    write_gexf("a.gexf", dict(reversed(nodes.items())), edges)
    return nodes, edges, ["--lpu", "a=a.gexf", "--input", "a=in.npy", "--record", "V"]


@pytest.mark.parametrize("seed, dt", [(0, 1e-4), (1, 1e-4), (2, 5e-5)])
def test_random_2015_circuits_follow_their_equations(seed, dt):
    nodes, edges, arguments = circuit_2015(seed)
    assert_close(run(*arguments, dt=dt), simulate_2015(nodes, edges, np.load("in.npy"), dt, 200))


def circuit_driver(seed, dt):
    rng = np.random.default_rng(seed)
    nodes, edges = random_driver(rng, 12, 50, dt)
    inputs = {uid: rng.uniform(5, 25, 120) for uid in nodes if uid[0] == "n"}
    np.savez("in.npz", **{f"I/{uid}": rows for uid, rows in inputs.items()})
    arguments = ["--lpu", f"a={write_gexf('a.gexf', nodes, edges)}", "--input", "a=in.npz"]
    return nodes, edges, inputs, arguments


@pytest.mark.parametrize("seed, dt", [(0, 1e-4), (1, 1e-4), (2, 3e-4), (3, 5e-5)])
def test_random_driver_circuits_follow_their_equations(seed, dt):
    nodes, edges, inputs, arguments = circuit_driver(seed, dt)
    assert_close(run(*arguments, "--record", "g", dt=dt), simulate_driver(nodes, edges, inputs, dt, 200))


def test_threads_and_a_checkpoint_change_no_bit():
    arguments = circuit_2015(3, 500, 2500)[2]
    whole = run(*arguments, "--threads", 1)
    assert report("sim", *arguments[:4], "--dt", 1e-4, "--steps", 2, "--threads", 5)["threads"] > 2
    first = run(*arguments, "--threads", 5, "--checkpoint", "state", steps=77)
    second = run(*arguments, "--threads", 2, "--resume", "state", out="rest.npz")
    for name in "a/spike", "a/V", "a/gpot":
        np.testing.assert_array_equal(np.concatenate([first[name], second[name]]), whole[name])
    circuit_2015(4, 500, 2500)
    assert "another circuit" in refusal("sim", *arguments[:4], "--dt", 1e-4, "--steps", 99, "--resume", "state")


@pytest.mark.parametrize("out", ["x.npz", "x.h5"])
def test_resuming_keeps_the_earlier_recording(out):
    arguments = [*circuit_2015(0)[2], "--checkpoint", "state"]
    run(*arguments, steps=5, out=out)
    again = "--dt", 1e-4, "--steps", 9, "--out", out, "--resume", "state"
    assert "another name" in refusal("sim", *arguments, *again)


def test_a_run_that_fails_leaves_no_unfinished_file():
    arguments = [*circuit_2015(0)[2], "--dt", 1e-4, "--steps", 9]
    Path("state").write_text("no checkpoint")
    assert "state: " in refusal("sim", *arguments, "--out", "x.h5", "--resume", "state")


def test_choices_of_what_is_recorded():
    nodes, _, arguments = circuit_2015(0)
    whole, some = run(*arguments), run(*arguments, "--every", 7, "--record-only", "0:9", "--spike-events")
    kept = sum(nodes[i]["spiking"] for i in range(9))
    np.testing.assert_array_equal(some["a/V"], whole["a/V"][::7, :kept])
    np.testing.assert_array_equal(some["a/spike_events"], np.argwhere(whole["a/spike"][:, :kept]))
    before = set(os.listdir())
    assert report("sim", *arguments[:4], "--dt", 1e-4, "--steps", 200)["spikes"] == whole["a/spike"].sum()
    assert set(os.listdir()) == before


def test_hdf5_output_serves_as_input():
    whole = run(*circuit_2015(0)[2])
    run(*circuit_2015(0)[2], out="x.h5")
    columns = whole["a/gpot"].shape[1]
    write_gexf("b.gexf", {i: {**LEAKY, "extern": True} for i in range(columns)})
    np.save("gpot.npy", whole["a/gpot"])
    both = [
        run("--lpu", "b.gexf", "--input", name, "--record", "V")["b/V"] for name in ("x_gpot.h5", "gpot.npy")
    ]
    np.testing.assert_array_equal(*both)

    nodes, _, _, arguments = circuit_driver(0, 1e-4)
    spikes = run(*arguments)["a/spike"]
    run(*arguments, out="x.h5")
    readers = {uid: {"class": "SynapseAMPA", "st": 1e-9, "gmax": 1} for uid in nodes if uid[0] == "n"}
    g = run("--lpu", write_gexf("b.gexf", readers), "--input", "x.h5", "--record", "g")["b/g"]
    np.testing.assert_array_equal(g[1:, [nodes[uid]["class"] != "MorrisLecar" for uid in readers]], spikes[:-1])


def test_recorded_spikes_keep_their_steps_late_in_a_run():
    start = 2**32 // 5 * 4

    def run_late(*arguments, out):
        run(*arguments, "--checkpoint", "state", steps=1)
        saved = dict(np.load("state"))
        saved["hardy.sim"][-1] = start
        np.savez("late.npz", **saved)
        return run(*arguments, "--resume", "late.npz", steps=start + 200, out=out)

    nodes, _, _, arguments = circuit_driver(0, 1e-4)
    line = *arguments[:2], "--stimulus", "step value=20"
    spikes = run_late(*line, out="x.npz")["a/spike"]
    steps = start + np.nonzero(spikes)[0]
    assert (np.floor(steps * 1e-4 / 1e-4 + 1e-9) < steps).any()
    run_late(*line, out="x.h5")
    readers = {uid: {"class": "SynapseAMPA", "st": 1e-9, "gmax": 1} for uid in nodes if uid[0] == "n"}
    g = run_late("--lpu", write_gexf("b.gexf", readers), "--input", "x.h5", "--record", "g", out="g.npz")["b/g"]
    np.testing.assert_array_equal(g[1:, [nodes[uid]["class"] != "MorrisLecar" for uid in readers]], spikes[:-1])


def strokes(recording):
    """The lines of its plot, without the lettering."""
    hardy("sim", "plot", recording, "--out", "plot.svg")
    paths = xml.dom.minidom.parse("plot.svg").getElementsByTagName("path")
    return [path.getAttribute("d") for path in paths if "stroke-width" in path.toxml()]


def test_hdf5_output_is_plotted_as_npz_is():
    arguments = circuit_driver(0, 1e-4)[3]
    run(*arguments, "--checkpoint", "state", steps=50)
    for name, more in ("x", []), ("rest", ["--resume", "state"]):
        for out in f"{name}.npz", f"{name}.h5":
            run(*arguments, *more, "--spike-events", out=out)
        assert max(map(len, strokes(f"{name}.h5"))) > 1000
        assert strokes(f"{name}.h5") == strokes(f"{name}.npz")

    arguments = circuit_2015(0)[2]
    whole = run(*arguments)
    run(*arguments, out="x.h5")
    for name in "spike", "gpot":
        np.savez("rows.npz", dt=1.0, first_step=0, steps=200, every=1, **{name: whole[f"a/{name}"]})
        assert strokes(f"x_{name}.h5") == strokes("rows.npz")
    assert "no recording" in refusal("sim", "plot", "data.npz")


def ported():
    """Four neurons that fire at different times, and six inputs."""
    sources = {
        i: {**LEAKY, "C": 0.002 + i / 1000, "public": True, "selector": f"/a/{'xy'[i // 2]}[{i % 2}]"}
        for i in range(4)
    }
    ports = {i: {"model": "port_in_spk", "selector": f"/b/in/{i}"} for i in range(5)}
    ports[5] = {"model": "port_in_gpot", "selector": "/b/graded"}
    return ["--lpu", write_gexf("a.gexf", sources), "--lpu", write_gexf("b.gexf", ports), "--pattern", "p"]


@pytest.mark.parametrize(
    "pattern",
    [
        'from,to\n"/a/[x,y][0:2]","/b/in[3,2,1,0]"\n/a/x/0,/b/in/004\n',
        "\ufeffFrom;To\r\n/a/x/0;/b/in[3:5]\r\n(/a/x,/a/y,/a/y).+[1,0,1];/b/in+[2,1,0]\r\n",
        "a,x,0,b,in,3,1\na,x,1,b,in,2,1\na,y,0,b,in,1,1\na,y,1,b,in,0,1\na,x,0,b,in,4,1\na,y,1,b,in,4,0\n",
        [
            ("/a/x/0", "/b/in/3"),
            ("/a/x/1", "/b/in/2"),
            ("/a/y/0", "/b/in/1"),
            ("/a/y/1", "/b/in/0"),
            ("/a/x/0", "/b/in/4"),
        ],
    ],
)
def test_each_form_of_pattern_carries_spikes_one_step_later(pattern):
    if isinstance(pattern, str):
        Path("p").write_text(pattern, "utf-8")
    else:
        write_gexf("p", {port: {} for wire in pattern for port in wire}, [(*wire, {}) for wire in pattern])
    got = run(*ported())
    assert got["a/spike"].sum(0).min() > 0
    np.testing.assert_array_equal(got["b/spike"][1:], got["a/spike"][:-1, [3, 2, 1, 0, 0]])


@pytest.mark.parametrize(
    "pattern, words",
    [
        ("/a/x/0,/b/in/0\n/a/x/1,/b/in/0", ["line 2", "/b/in/0", "fan-in"]),
        ("/a/x/0,/b/in/0\n/a/x[0],/b/in/0", ["repeated"]),
        ("/a/x/0,/b/graded", ["/b/graded", "one type"]),
        ("/b/in/0,/b/in/1", ["/b/in/0", "input port"]),
        ("/a/x/0,/b/in/9", ["/b/in/9"]),
        ("/a/x[0:2],/b/in[0:3]", ["2 sources", "3 targets"]),
        ("/a/x[0,/b/in/0", ["/a/x[0"]),
    ],
)
def test_an_illegal_wire_is_refused(pattern, words):
    Path("p").write_text(pattern)
    message = refusal("sim", *ported(), "--dt", 1e-4, "--steps", 5, "--out", "out.npz")
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    "node, word",
    [
        ({**LEAKY, "model": "HH_PH"}, "HH_PH"),
        ({key: value for key, value in LEAKY.items() if key != "Vt"}, "'Vt'"),
        ({**LEAKY, "R": "much"}, "much"),
        ({**LEAKY, "public": True}, "selector"),
        ({"class": "Wilson"}, "Wilson"),
    ],
)
def test_a_faulty_node_is_refused(node, word):
    message = refusal("sim", "--lpu", write_gexf("a.gexf", {7: node}), "--dt", 1e-4, "--steps", 5)
    assert "a.gexf" in message and "'7'" in message and word in message


def test_a_damaged_file_is_refused():
    whole = Path(write_gexf("a.gexf", dict.fromkeys(range(9), LEAKY))).read_bytes()
    for data in whole, gzip.compress(whole):
        for size in range(0, len(data) - 2, len(data) // 6):
            Path("cut").write_bytes(data[:size])
            assert "cut" in refusal("sim", "--lpu", "cut", "--dt", 1e-4, "--steps", 5)


def test_traps_get_a_warning():
    synapse = {"model": "AlphaSynapse", "ar": 1, "ad": 1, "gmax": 1, "conductance": False, "delay": 2}
    write_gexf("a.gexf", {0: LEAKY, 1: {"model": "port_in_gpot", "selector": "/a/open"}}, [(0, 0, synapse)])
    text = hardy("sim", "--lpu", "a.gexf", "--dt", 1e-4, "--steps", 5).stderr
    assert "'delay'" in text and "/a/open" in text


@pytest.mark.parametrize("name", ["in.npy", "in.npz"])
def test_input_may_come_through_a_pipe(name):
    arguments = circuit_2015(0)[2] if name == "in.npy" else circuit_driver(0, 1e-4)[3]
    whole = run(*arguments)
    line = [PROGRAM, "sim", *arguments, "--dt=1e-4", "--steps=200", "--out=piped.npz"]
    line[line.index(f"a={name}")] = "a=/dev/stdin"
    subprocess.run(line, input=Path(name).read_bytes(), timeout=120, check=True)
    np.testing.assert_array_equal(np.load("piped.npz")["a/V"], whole["a/V"])


def test_a_circuit_may_come_through_a_named_pipe():
    write_gexf("a.gexf", {0: LEAKY})
    os.mkfifo("pipe.gexf")
    with subprocess.Popen(["cp", "a.gexf", "pipe.gexf"]):
        assert report("sim", "--lpu=a=pipe.gexf", "--dt=1e-4", "--steps=5")["steps"] == 5


def test_a_transposed_input_gets_a_warning():
    write_gexf("a.gexf", {i: {**LEAKY, "extern": True} for i in range(2)})
    for shape in (9, 2), (2, 9):
        np.save("in.npy", np.zeros(shape))
        text = hardy("sim", "--lpu", "a.gexf", "--input", "in.npy", "--dt", 1e-4, "--steps", 5).stderr
        assert ("in.npy: it has 9 columns" in text) == ("transpose" in text) == (shape == (2, 9))


def test_nan_stops_the_run_and_keeps_the_recording():
    write_gexf("a.gexf", {0: LEAKY, 1: {**LEAKY, "extern": True}})
    np.save("in.npy", np.where(np.arange(99) == 41, np.nan, 0))
    done = hardy(
        "sim", "--lpu", "a.gexf", "--input", "in.npy", "--dt", 1e-4, "--steps", 99, "--out", "out.npz", status=1
    )
    assert "neuron '1'" in done.stderr and "step 41" in done.stderr
    assert np.load("out.npz")["a/spike"].shape == (41, 2)


def test_stimuli_add_up():
    write_gexf("a.gexf", {i: {**LEAKY, "Vt": 99, "C": 1e-12} for i in range(3)})  # V is the current
    kinds = [
        "step value=2 start=0.00095 stop=0.00195 neurons=0,1",
        "ramp first=1 last=3 start=0 stop=0.01 neurons=1",
    ]
    kinds.append("bernoulli p=0.25 seed=4 neurons=2")
    v = run(
        "--lpu", "a.gexf", "--record", "V", *(x for kind in kinds for x in ("--stimulus", kind)), steps=4000
    )["a/V"][1:]
    k = np.arange(1, 4000)
    np.testing.assert_array_equal(v[:, 0], 2 * ((k >= 10) & (k < 20)))
    np.testing.assert_allclose(v[:, 1] - v[:, 0], np.minimum(1 + k / 50, 3))
    assert set(v[:, 2]) == {0, 1} and abs(v[:, 2].mean() - 0.25) < 0.03


def test_the_introduction_gives_neurokernels_numbers():
    script = ROOT / "examples/neurokernel/intro"
    done = subprocess.run(
        [script, "."], env={**os.environ, "HARDY": str(PROGRAM)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    apart, wired = np.load("unconnected.npz"), np.load("connected.npz")
    assert [apart[f"lpu_{i}/spike"].sum() for i in range(2)] == [7819, 12478]
    assert (wired["lpu_0/spike"] == apart["lpu_0/spike"]).all() and wired["lpu_1/spike"].sum() > 12478
    for seed, counts, first in (0, (20, 1056, 97), "-0.0299719033832"), (1, (22, 1354, 94), "-0.0548635438214"):
        text = gzip.decompress(Path(f"lpu_{seed}.gexf.gz").read_bytes()).decode()
        assert (
            tuple(text.count(f'"{name}"') for name in ("MorrisLecar", "AlphaSynapse", "power_gpot_gpot"))
            == counts
        )
        assert f'"{first}"' in text
    assert Path("connected.png").read_bytes().startswith(b"\x89PNG")
    hardy("sim", "plot", "connected.npz", "--out", "plot.svg", "--title", "<a> & b")
    xml.dom.minidom.parse("plot.svg")

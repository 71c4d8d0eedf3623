"""hardy.sim: circuits from arrays."""

import signal

import numpy as np
import pytest

from hardy import sim

LEAKY = {"Vr": -0.067, "Vt": -0.025, "R": 1.0, "C": 0.01}
RNG = np.random.default_rng(0)
V, GMAX, (SOURCES, TARGETS) = (
    RNG.uniform(-0.06, -0.03, 300),
    RNG.uniform(0, 0.002, 6000),
    RNG.integers(300, size=(2, 6000)),
)


def network():
    simulation = sim.Simulation(1e-4)
    lpu = simulation.add_lpu("a")
    assert lpu.add_neurons("LeakyIAF", len(V), V=V, **LEAKY) == range(300)
    lpu.add_synapses("AlphaSynapse", SOURCES, TARGETS, ar=110, ad=1900, gmax=GMAX, reverse=0.065)
    return simulation, lpu


def test_merged_synapses_give_what_separate_ones_do():
    v, (a, b, c), fired, decay = V, np.zeros((3, len(GMAX))), [], np.exp(-1e-4 / 0.01)
    for step in range(1, 500):
        v = v * decay + np.bincount(TARGETS, GMAX * a, len(V)) * (0.065 - v) * (1 - decay)
        spikes = v >= -0.025
        v = np.where(spikes, -0.067, v)
        a, b, c = np.maximum(a + 1e-4 * b, 0), b + 1e-4 * c + spikes[SOURCES] * 209000, -2010 * b - 209000 * a
        fired += [[step, i] for i in np.flatnonzero(spikes)]
    simulation, lpu = network()
    events = np.concatenate([simulation.run(steps)["a"] for steps in (1, 0, 2, 160, 337)])
    assert sorted(events.tolist()) == fired and simulation.spikes == lpu["spike_count"].sum() > 1000
    np.testing.assert_allclose(lpu["V"], v, rtol=1e-10)


@pytest.mark.parametrize("current", [0, 0.01])
def test_the_division_of_the_steps_changes_no_bit(current):
    (first, whole), (second, stepped) = network(), network()
    whole["I"] = stepped["I"] = current
    first.run(300)
    for _ in range(300):
        second.run(1)
    np.testing.assert_array_equal(whole["V"], stepped["V"])


def test_a_checkpoint_and_a_recording(tmp_path):
    (first, whole), (second, resumed) = network(), network()
    first.run(101)
    whole["I"] = 0.01
    first.save(tmp_path / "state")
    with second:
        second.record(tmp_path / "out.npz", voltages=True)
        second.load(tmp_path / "state")
        np.testing.assert_array_equal(first.run(99)["a"], second.run(99)["a"])
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["a/V"][-1], whole["V"])
    assert second.steps == 200 and (resumed["I"] == 0.01).all()


def test_setting_v_before_the_first_step_is_giving_init_v():
    def pair(first):
        simulation = sim.Simulation(1e-4)
        lpu = simulation.add_lpu("a")
        cell = {"V1": 0.03, "V2": 0.015, "V3": 0, "V4": 0.03, "phi": 0.025, "offset": 0, "initn": 0.02}
        synapse = {"threshold": -0.05, "slope": 0.8, "power": 1, "saturation": 0.03, "reverse": -0.08}
        lpu.add_neurons("MorrisLecar", 2, initV=first, **cell)
        lpu.add_synapses("power_gpot_gpot", [0], [1], delay=1, **synapse)
        return simulation, lpu

    (first, given), (second, changed) = pair(-0.02), pair(-0.06)
    changed["V"] = -0.02
    first.run(12)
    second.run(12)
    np.testing.assert_array_equal(changed["V"], given["V"])


def test_ports_join_dialects():
    simulation = sim.Simulation(1e-4)
    old, new = simulation.add_lpu("old"), simulation.add_lpu("new", "driver")
    old.add_ports("/old/out", old.add_neurons("LeakyIAF", 1, V=-0.067, **{**LEAKY, "C": 1e3})[0])
    old.add_step(1e6, 0.00095, 0.00105)
    new.add_ports("/new/in", new.add_neurons("port_in_spk", 1)[0])
    new.add_neurons(
        "LeakyIAF", 1, resting_potential=-60, threshold=-59, reset_potential=-99, capacitance=1, resistance=9
    )
    new.add_synapses("SynapseAMPA", [0], [1], st=0.1, gmax=1, reverse=0, delay=5e-4)
    simulation.connect("/old/*", "/new/*")
    spikes = simulation.run(40)
    # A step for the wire, five for the delay, and one each for the Aggregator and the neuron.
    assert (spikes["old"].tolist(), spikes["new"].tolist()) == ([[10, 0]], [[18, 1]])


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda lpu: lpu.add_neurons("Izhikevich", 1), "Izhikevich"),
        (lambda lpu: lpu.add_neurons("LeakyIAF", 1, **LEAKY), "'V'"),
        (lambda lpu: lpu.add_neurons("LeakyIAF", 2, V=V, **LEAKY), "300 elements"),
        (lambda lpu: lpu.add_neurons("LeakyIAF", 2, V="low", **LEAKY), None),
        (lambda lpu: lpu.add_synapses("DummySynapse", [0, 300], [0, 0]), "synapse 1.*300"),
        (lambda lpu: lpu.add_synapses("DummySynapse", [0], [0], dely=1), "dely"),
        (lambda lpu: lpu.add_array(np.zeros((5, 2))), "300 targets"),
        (lambda lpu: lpu["w"], "'w'"),
        (lambda lpu: (lpu["V"], lpu.add_step(1)), "has started"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=words):
        mistake(network()[1])


def test_nan_and_signals_stop_a_run():
    simulation, lpu = network()
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        simulation.run(10**12, spikes=False)
    signal.signal(signal.SIGALRM, earlier)
    lpu["I"] = np.where(np.arange(300) == 17, np.nan, 0)
    with pytest.raises(FloatingPointError, match=f"neuron '17'.*step {max(simulation.steps, 1)}"):
        simulation.run(9)

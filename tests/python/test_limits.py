import json

import pytest

import hardy


def test_a_limit_is_lowered_and_restored(tmp_path):
    path = tmp_path / "net.json"
    path.write_text(json.dumps({"input": [2], "layers": [{"type": "repeat", "times": 9, "layers": ["relu"]}]}))
    usual = hardy.get_limit("nodes")
    hardy.set_limit("nodes", 7)
    try:
        assert hardy.get_limit("nodes") == 7
        with pytest.raises(NotImplementedError, match="the limit is 7"):
            hardy.load(path)
    finally:
        hardy.set_limit("nodes", 0)
    assert hardy.get_limit("nodes") == usual
    hardy.load(path)


@pytest.mark.parametrize(("name", "value"), [("depth", 1), ("nodes", -1), ("nesting", 1001)])
def test_a_wrong_limit_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        hardy.set_limit(name, value)

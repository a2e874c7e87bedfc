from pathlib import Path

import numpy as np
import pytest
from support.milps import make_random_rule

import tandem
from tandem import branching, storage


def test_rule_file_opens_with_both_load_functions():
    rule = make_random_rule(chosen="relpscost")
    rule.save("policy.safetensors")
    for loaded in tandem.load("."), branching.load("policy.safetensors"):
        assert loaded.chosen == "relpscost"
        assert all(map(np.array_equal, loaded.weights, rule.weights, strict=True))


@pytest.mark.parametrize(
    "corrupt_payload",
    [
        lambda _, arrays: arrays.pop("hidden"),
        lambda _, arrays: arrays.update(hidden=arrays["hidden"][:-1]),
        lambda _, arrays: arrays.update(hidden=arrays["hidden"].astype(float)),
        lambda _, arrays: arrays.update(hidden=arrays["hidden"] * np.nan),
        lambda _, arrays: arrays.update(output=np.float32(1)),
        lambda metadata, _: metadata.update(branching=None),
    ],
)
def test_load_rejects_corrupt_rule(corrupt_payload):
    make_random_rule().save(file := Path("rule.safetensors"))
    corrupt_payload(*(payload := storage.read_payload(file, "policy")))
    storage.write_payload(file, "policy", payload)
    with pytest.raises(tandem.StorageError, match="damaged"):
        branching.load(file)

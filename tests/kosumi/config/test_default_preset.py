import pytest

from go_engine.inference.devices import get_default_device
from kosumi.config.default_preset import choose_preset, has_local_gpu


@pytest.mark.parametrize(
    ("overrides", "has_gpu", "expected_name", "expected_reason"),
    [
        ({}, False, "fast9", "no usable GPU"),
        ({}, True, "fast9-gpu", "a usable GPU"),
        ({"farm.learner_device": "cpu"}, True, "fast9", "farm.learner_device"),
        ({"selfplay.backend": "int8"}, True, "fast9", "selfplay.backend"),
        ({"farm.learner_device": "cuda"}, False, "fast9-gpu", "farm.learner_device"),
        ({"farm.request_gpus": 2}, False, "fast9-gpu", "farm.request_gpus"),
    ],
)
def test_preset_follows_the_devices_that_the_run_will_use(
    overrides, has_gpu, expected_name, expected_reason
):
    choice = choose_preset(overrides, lambda: has_gpu)
    assert choice.name == expected_name
    assert expected_reason in str(choice)


def test_probe_agrees_with_this_process():
    assert has_local_gpu() == (get_default_device() == "cuda")

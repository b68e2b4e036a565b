import numpy as np
import pytest
import torch

from learner.loader import SampleLoader
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from tests.support.games import create_packed_samples, create_small_model, flatten_weights


@pytest.mark.parametrize("step_count", [1, 2, 9, 50])
def test_parts_are_whole_batches_of_the_samples_in_order(step_count):
    packed = create_packed_samples(4 * step_count)
    parts = list(SampleLoader(batch_size=4, thread_count=3).decode_ahead(packed))
    assert parts[0].batch_size == 4
    assert all(part.batch_size and part.batch_size % 4 == 0 for part in parts)
    for arrays, expected in zip(zip(*parts, strict=True), packed.decode(), strict=True):
        np.testing.assert_array_equal(np.concatenate(arrays), expected)


def test_training_on_parts_equals_training_on_the_whole_chunk():
    packed = create_packed_samples(8 * 10)
    whole, split = (Trainer(create_small_model(), LearnerSettings(batch=8)) for _ in range(2))
    assert whole.train(packed.decode()) == split.train(SampleLoader(8, 2).decode_ahead(packed))
    assert torch.equal(flatten_weights(whole), flatten_weights(split))

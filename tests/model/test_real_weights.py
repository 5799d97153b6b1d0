import numpy as np
import pytest

from bench.synthetic import random_pixels
from evermask_worker.device import choose_device
from evermask_worker.sam import checkpoint
from evermask_worker.sam.model import Model
from tests.model import oracle


@pytest.mark.real
def test_the_real_sam_in_float32_matches_stock_sam():
    sam, pixels = checkpoint.load(checkpoint.download()), random_pixels()
    logits, scores, _ = oracle.predict(sam, pixels, oracle.MIXED)
    found = Model(sam, choose_device("cpu", "float32")).predict(pixels, oracle.MIXED)
    np.testing.assert_allclose(found.logits, logits, atol=2e-3)
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)

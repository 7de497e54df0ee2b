"""The judge's statistics are NumPy's."""

import numpy as np
import pytest

from boxdecode.samples import correlation, quantile


@pytest.mark.parametrize("rows", [1, 2, 20, 101])
@pytest.mark.parametrize("axis", [None, 0])
def test_quantiles(rows, axis):
    values = np.random.default_rng(rows).normal(size=(rows, 3))
    for share in (0, 0.1, 0.5, 0.98, 1):
        np.testing.assert_allclose(quantile(values, share, axis), np.quantile(values, share, axis))


def test_correlation():
    one, noise = np.random.default_rng(0).normal(1e3, 1, size=(2, 50)).astype(np.float32)
    assert correlation(one, one + noise) == pytest.approx(np.corrcoef(one, one + noise)[0, 1])
    assert correlation(one, np.full(50, 0.1, np.float32)) == correlation(one[:5], one[:5]) == 0

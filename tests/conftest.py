import pytest
from hypothesis import HealthCheck, Phase, settings

from boxdecode.exports.matching import advice
from boxdecode.kernel_table import load_kernel

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

load_kernel("bind")  # After an edit, this rebuilds the kernels once, before any worker or test starts.


@pytest.fixture
def advice_tried_once(monkeypatch):
    """Each refusal tries every other export. For arrays that stay as they are, one try of each serves all."""
    best_with, known = advice._best_with, {}

    def remembered(request, change, least):
        name, value = change
        arrays = [array.__array_interface__ for array in request.arrays]
        options, is_stated = request.options.but(**{name: value}), getattr(request.options, name) == value
        key = repr((arrays, options, is_stated, request.model_size, request.image_size, name, least))
        if key not in known:
            known[key] = request, best_with(request, change, least)  # The request keeps the addresses in use.
        return known[key][1]

    monkeypatch.setattr(advice, "_best_with", remembered)

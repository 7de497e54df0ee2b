from hypothesis import HealthCheck, Phase, settings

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

import os

import pytest
from hypothesis import HealthCheck, settings

from nodefacts_proto.environment import set_grpc_defaults

set_grpc_defaults()
for variable in [name for name in os.environ if name.startswith("NODEFACTS_")]:
    del os.environ[variable]
os.environ.pop("COLUMNS", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.fixtures"]

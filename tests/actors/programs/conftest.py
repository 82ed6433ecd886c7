from tests.support.programs import bench  # noqa: F401

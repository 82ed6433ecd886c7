from tests.support.toolbench import bench  # noqa: F401

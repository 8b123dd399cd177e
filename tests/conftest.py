from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

# These and `test_on_torch.py` import torch. All other tests reach it through `torch_runner`.
KNOWLEDGE = Path(__file__).with_name("knowledge")


def pytest_addoption(parser):
    parser.addoption("--no-torch", action="store_true", help="leave out the tests that need torch")
    parser.addoption("--long", action="store_true", help="add the tests that CI has no time for")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("no_torch") and (
        collection_path == KNOWLEDGE or collection_path.name == "test_on_torch.py"
    ):
        return True
    return True if not config.getoption("long") and collection_path == KNOWLEDGE / "real_frameworks" else None


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        if item.get_closest_marker("long") and not config.getoption("long"):
            return True
        return config.getoption("no_torch") and "torch_runner" in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session")
def torch_runner():
    """`torch_runner.run(path, gpu=..., ranks=...)` runs a script on real torch."""
    from tests.support.running import TorchRunner

    runner = TorchRunner()
    yield runner
    runner.close()

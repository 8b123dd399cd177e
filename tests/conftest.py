from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

# These hold the tables against torch, which they import. All other tests reach it through `torch_runner`.
KNOWLEDGE = Path(__file__).with_name("knowledge")


def pytest_addoption(parser):
    parser.addoption("--no-torch", action="store_true", help="leave out the tests that need torch")


def pytest_ignore_collect(collection_path, config):
    return True if config.getoption("no_torch") and collection_path == KNOWLEDGE else None


def pytest_collection_modifyitems(config, items):
    if config.getoption("no_torch"):
        config.hook.pytest_deselected(items=[item for item in items if "torch_runner" in item.fixturenames])
        items[:] = [item for item in items if "torch_runner" not in item.fixturenames]


@pytest.fixture(scope="session")
def torch_runner():
    """`torch_runner.run(path, gpu=..., ranks=...)` runs a script on real torch."""
    from tests.support.running import TorchRunner

    runner = TorchRunner()
    yield runner
    runner.close()

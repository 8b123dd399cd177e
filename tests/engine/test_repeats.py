from tests.support.workspace import Workspace

SCRIPT = "import torch\n\nloss = torch.ones(3).sum()\nprint(loss.data[0])\n"


def test_an_old_idiom_is_not_reported_as_a_shape_error_too(tmp_path):
    space = Workspace(tmp_path, {"a.py": SCRIPT})
    assert space.found() == ["a.py:4 TL801"]
    assert space.found("--ignore", "TL801") == ["a.py:4 TL651"]

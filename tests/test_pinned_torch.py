"""Reading the torch version from a project's requirements."""

import pytest

from torchlint import Settings, check_paths, fix_paths, load_settings
from torchlint.pinned_torch import Pin, forget_pins, pinned_torch


@pytest.fixture
def project(tmp_path):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    return tmp_path / "repo"


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("torch==1.4.0", (1, 4, 0)),
        ("Torch == 1.7.1+cu110  # for the cluster", (1, 7, 1)),
        ("torch==0.4.1.post2", (0, 4, 1)),
        ("torch==1.10.*", (1, 10, 2)),
        ("torch~=1.12.0", (1, 12, 1)),
        ("torch~=1.8", (1, 13, 1)),
        ("torch>=1.4,<2", (1, 13, 1)),
        ("torch >= 1.4, <= 1.9.0 ; python_version < '3.10'", (1, 9, 0)),
        ("torch<1.13,!=1.12.1", (1, 12, 0)),
        ("torch[opt-einsum]==2.1.2 --hash=sha256:00", (2, 1, 2)),
        ("torch==2.14.1", (2, 14, 1)),
        ("http://download.pytorch.org/whl/cu80/torch-0.3.1-cp36-cp36m-linux_x86_64.whl", (0, 3, 1)),
        ("torch>=1.4", None),
        ("torch>=2,<3", None),
        ("torch", None),
        ("torch==nonsense", None),
        ("# torch==1.4.0", None),
        ("torchvision==0.5.0\ntorch-scatter==2.0.4\npytorch_lightning==1.2\ntorch_optimizer==0.1", None),
    ],
)
def test_requirement_lines(project, line, version):
    path = project / "requirements.txt"
    path.write_text(f"numpy==1.19\n{line}\n")
    assert pinned_torch(str(project)) == (version and Pin(version, str(path)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements-gpu.txt", "torch==1.13.1"),
        ("requirements/base.txt", "torch==1.13.1"),
        ("pyproject.toml", '[project]\ndependencies = ["torch (>=1.9,<2.0)"]'),
        ("pyproject.toml", '[project.optional-dependencies]\ntrain = ["torch<2"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^1.9"'),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = [{version = "1.9.0"}, {version = "~1.13"}]'),
        ("Pipfile", '[packages]\ntorch = {version = "==1.13.1"}'),
        ("setup.py", 'raise SystemExit\nsetup(keywords=["torch"], install_requires=["torch<2"])'),
        ("setup.cfg", "[options]\ninstall_requires =\n    numpy\n    torch<2"),
        ("setup.cfg", "[options]\ninstall_requires = torch<2"),
        ("environment.yml", "channels:\n  - pytorch\ndependencies:\n  - pytorch=1.13"),
        ("environment.yaml", "dependencies:\n  - pytorch::pytorch=1.13.1=py3.9_cuda11.7_0"),
        ("environment.yml", "dependencies:\n  - pip:\n    - torch==1.13.1"),
    ],
)
def test_kinds_of_file(project, name, text):
    path = project / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    assert pinned_torch(str(project)) == Pin((1, 13, 1), str(path))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_files_saved_on_windows(project, encoding):
    (project / "requirements.txt").write_bytes("torch==1.4.0\r\nnumpy\r\n".encode(encoding))
    assert pinned_torch(str(project)).version == (1, 4, 0)


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\r"), ("utf-16-le", "\n"), ("utf-32", "\r\n")])
def test_a_pyproject_that_gives_settings_gives_its_pin_too(project, encoding, line_end):
    text = '[project]\ndependencies = ["torch==1.4.0"]\n[tool.torchlint]\ntorch-version = "project"\n'
    (project / "pyproject.toml").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert load_settings(project).torch_version == "project"
    assert pinned_torch(str(project)).version == (1, 4, 0)


def test_the_nearest_folder_that_names_torch_decides(project):
    (project / "requirements.txt").write_text("torch==1.4.0")
    for name, text in [("docs", "sphinx"), ("modern", "torch>=2")]:
        (project / name).mkdir()
        (project / name / "requirements.txt").write_text(text)
    assert pinned_torch(str(project / "docs")).version == (1, 4, 0)
    assert pinned_torch(str(project / "modern")) is None


def test_the_search_stops_at_the_root_of_the_project(project):
    (project.parent / "requirements.txt").write_text("torch==1.4.0")
    assert pinned_torch(str(project)) is None


def test_broken_files_are_passed_over(project):
    (project / "pyproject.toml").write_text("[project torch")
    (project / "setup.py").write_text("print 'torch'")
    (project / "Pipfile").mkdir()
    (project / "requirements.txt").write_bytes(b"# \xff\ntorch==1.4.0")
    assert pinned_torch(str(project)).version == (1, 4, 0)


def test_an_edit_is_seen_after_forgetting(project):
    assert pinned_torch(str(project)) is None
    (project / "requirements.txt").write_text("torch==1.4.0")
    forget_pins()
    assert pinned_torch(str(project)).version == (1, 4, 0)


@pytest.mark.parametrize(("pinned", "safe"), [("2.2.2", False), ("2.3.0", True)])
def test_a_fix_that_the_pinned_torch_could_not_run_is_unsafe(project, pinned, safe):
    (project / "requirements.txt").write_text(f"torch=={pinned}")
    (project / "train.py").write_text("import torch\nscaler = torch.cuda.amp.GradScaler()\n")
    (finding,) = check_paths(project, Settings(select=["TL802"]))
    assert finding.fix.safe is safe


@pytest.mark.parametrize(("pinned", "aligned"), [("1.2.0", True), ("1.3.0", False)])
def test_sampling_keeps_the_default_of_the_pinned_torch(project, pinned, aligned):
    (project / "requirements.txt").write_text(f"torch=={pinned}")
    (project / "warp.py").write_text("import torch.nn.functional as F\nF.grid_sample(x, grid)\n")
    fix_paths(project, Settings(select=["TL802"], unsafe_fixes=True))
    assert f"align_corners={aligned}" in (project / "warp.py").read_text()

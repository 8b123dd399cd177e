"""`--coverage`, and the closing line that points to it."""

import json
import textwrap

import pytest

from tests.support import cures
from tests.support.workspace import Workspace

LOOP = """\
import vendor
model = {}
optimizer = optim.SGD(model.parameters(), 0.1)
for x in loader:
    {}
    model(x).sum().backward()
    optimizer.step()
"""
WHOLE = LOOP.format("nn.Linear(4, 4)", "optimizer.zero_grad()")
UPDATE = """\
def update(model, optimizer, x):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""


def workspace(root, files):
    cures.write(root, files)
    return Workspace(root)


def test_a_script_that_is_followed_whole_gets_no_closing_line(tmp_path):
    work = workspace(tmp_path, {"train.py": WHOLE})
    assert "partly" not in work.run().stderr
    assert work.run("--coverage").stdout == "train.py:9: training loop, followed whole\n"


@pytest.mark.parametrize(
    ("model", "clearing", "line", "named", "rule"),
    [
        ("vendor.build_model()", "optimizer.zero_grad()", 7, "annotate it", "TL506"),
        ("nn.Linear(4, 4)", "vendor.prepare(optimizer)", 10, "`vendor.prepare`", "TL403"),
    ],
)
def test_a_gap_names_its_line_its_cause_and_the_rules(model, clearing, line, named, rule, tmp_path):
    work = workspace(tmp_path, {"train.py": LOOP.format(model, clearing), "other.py": WHOLE})
    for _ in ("cold", "cached"):
        plain = work.run()
        assert "1 of 2 training loops was only partly followed; see --coverage." in plain.stderr
        assert plain.returncode == 0
    whole, partial = json.loads(work.run("--coverage", "--output-format", "json").stdout)
    (gap,) = partial["gaps"]
    assert (whole["gaps"], partial["line"], gap["line"]) == ([], 9, line)
    assert named in gap["reason"] and rule in gap["rules"]


def test_an_update_stands_for_its_loop_until_a_caller_shows_it(tmp_path):
    work = workspace(tmp_path, {"steps.py": UPDATE})
    assert "`update` makes one update" in work.run("--coverage").stdout
    caller = WHOLE.partition("    ")[0] + "    steps.update(model, optimizer, x)\n"
    cures.write(tmp_path, {"train.py": caller.replace("vendor", "steps")})
    assert work.run("--coverage").stdout == "train.py:9: training loop, followed whole\n"


def test_an_update_through_a_scaler_stands_for_its_loop_too(tmp_path):
    step = "import torch\nscaler = torch.amp.GradScaler()\ndef apply(opt):\n    scaler.step(opt)\n"
    assert "`apply` makes one update" in workspace(tmp_path, {"steps.py": step}).run("--coverage").stdout


def test_a_config_that_does_not_parse_is_named_beside_the_gap(tmp_path):
    script = "import yaml\nconfig = yaml.safe_load(open('run.yaml'))\n" + LOOP.format(
        "vendor.build_model(config)", "pass"
    )
    work = workspace(tmp_path, {"train.py": script, "run.yaml": "a: ["})
    assert "run.yaml cannot be read" in work.run("--coverage").stdout


def test_json_past_the_limit_is_a_gap_only_if_it_is_named_like_a_config(tmp_path):
    loads = "import json\nlabels = json.load(open('labels.json'))\nconfig = json.load(open('config.json'))\n"
    files = dict.fromkeys(("labels.json", "config.json"), "[" + "0, " * 400_000 + "0]")
    files["train.py"] = loads + LOOP.format("vendor.build_model(config)", "pass")
    report = workspace(tmp_path, files).run("--coverage").stdout
    assert "config.json cannot be read" in report and "labels.json" not in report


def test_a_format_with_no_form_for_it_is_refused(tmp_path):
    result = workspace(tmp_path, {"train.py": WHOLE}).run("--coverage", "--output-format", "sarif")
    assert result.returncode == 2 and "no sarif form" in result.stderr


SAMPLED = """\
import vendor
model = nn.Linear(4, 4)
optimizer = optim.SGD(model.parameters(), 0.1)
for x in DataLoader(data, batch_sampler=vendor.Endless(DistributedSampler(data))):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
OPTIONAL = """\
parser = argparse.ArgumentParser()
parser.add_argument("--rate", default=0.0)
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(parser.parse_args().rate))
model.load_state_dict(torch.load("model.pt", map_location="cpu"))
with torch.no_grad():
    for x in DataLoader(data):
        print(model(x))
"""
TIED = """\
import vendor
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
optimizer = optim.SGD(model.parameters(), 0.1)
for x in loader:
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    model.eval()
    with torch.no_grad():
        print(model(x))
    if vendor.is_ready():
        model.train()
"""


@pytest.mark.parametrize(
    ("script", "named", "rule"),
    [(SAMPLED, "never told", "TL704"), (OPTIONAL, "zero by default", "TL506"), (TIED, "worked out", "TL505")],
)
def test_a_rule_that_is_in_doubt_says_so(script, named, rule, tmp_path):
    work = workspace(tmp_path, {"train.py": script})
    assert rule not in work.run().stdout
    loops = json.loads(work.run("--coverage", "--output-format", "json").stdout)
    assert any(named in gap["reason"] and gap["rules"] == [rule] for loop in loops for gap in loop["gaps"])


def test_a_loop_whose_update_is_not_in_view_is_a_training_loop_with_a_gap(tmp_path):
    script = WHOLE.replace(
        "model(x).sum().backward()\n    optimizer.step()", "vendor.scaler(model(x), optimizer)"
    )
    script = script.replace("in loader", "in DataLoader(rows)")
    report = workspace(tmp_path, {"train.py": script}).run("--coverage").stdout
    assert "training loop, partly followed" in report and "`vendor.scaler`" in report


LIGHTNING = """\
import lightning, vendor
class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 2)
    def forward(self, x):
        return self.net(x)
    def training_step(self, batch, index):
        return self(batch).sum()
    def test_step(self, batch, index):
        self.log("loss", self(batch).sum())
    def configure_optimizers(self):
        return optim.Adam(self.parameters())
trainer = lightning.Trainer()
trainer.fit({}, DataLoader(data))
trainer.test(dataloaders=DataLoader(held_out))
trainer.predict(dataloaders=DataLoader(held_out))
"""


@pytest.mark.parametrize("model", ["Task()", "torch.compile(Task())"])
def test_lightnings_loops_are_followed_whole(model, tmp_path):
    report = workspace(tmp_path, {"train.py": LIGHTNING.format(model)}).run("--coverage").stdout
    kinds = [line.partition(" ")[2] for line in report.splitlines()]
    assert kinds == [f"{kind} loop, followed whole" for kind in ("training", "evaluation", "evaluation")]


@pytest.mark.parametrize("model", ["vendor.build()", "Task() if small else vendor.build()"])
def test_lightnings_loop_has_a_gap_where_its_module_is_not_in_view(model, tmp_path):
    report = workspace(tmp_path, {"train.py": LIGHTNING.format(model)}).run("--coverage").stdout
    assert "`trainer.fit` is not in view" in report


def test_a_loaded_model_that_is_not_in_view_is_a_gap_in_the_loop_that_runs_it(tmp_path):
    script = (
        "import vendor\nmodel = vendor.build()\n"
        "model.load_state_dict(torch.load('a.pt', map_location='cpu'))\n"
        "for name in names:\n    print(model(torch.rand(4)))\n"
    )
    report = workspace(tmp_path, {"test.py": script}).run("--coverage").stdout
    assert "evaluation loop, partly followed" in report and "TL506" in report


def test_a_function_that_was_too_deep_is_not_said_to_be_out_of_view(tmp_path):
    link = "def reset{}(optimizer):\n    reset{}(optimizer)\n"
    script = "".join(link.format(n, n + 1) for n in range(120))
    script += "def reset120(optimizer):\n    optimizer.zero_grad()\n"
    script += LOOP.format("nn.Linear(4, 4)", "reset0(optimizer)")
    report = workspace(tmp_path, {"train.py": script}).run("--coverage").stdout
    assert "was not followed here" in report and "not in view" not in report


def test_a_model_that_is_run_through_a_method_out_of_view_is_a_gap(tmp_path):
    script = WHOLE.replace("nn.Linear(4, 4)", "vendor.Net()").replace("model(x)", "model.get_loss(x)")
    script += "def evaluate(rows):\n    for x in rows:\n        print(model.predict(x))\nevaluate(rows)\n"
    loops = json.loads(
        workspace(tmp_path, {"train.py": script}).run("--coverage", "--output-format", "json").stdout
    )
    assert [loop["kind"] for loop in loops] == ["training", "evaluation"]
    assert all("`model` is made by code that is not in view" in loop["gaps"][0]["reason"] for loop in loops)


def test_an_imported_file_that_does_not_parse_is_named(tmp_path):
    script = "import nets\n" + WHOLE.replace("nn.Linear(4, 4)", "nets.Net()")
    work = workspace(tmp_path, {"train.py": script, "nets.py": "class Net(nn.Module]:\n"})
    assert "nets.py does not parse; mend that file" in work.run("train.py", "--coverage").stdout


def test_a_loaded_model_of_unknown_layers_that_is_evaluated_in_training_mode_is_a_gap(tmp_path):
    script = (
        "from transformers import AutoModelForCausalLM\n"
        "model = AutoModelForCausalLM.from_pretrained(name)\n{}\n"
        "with torch.no_grad():\n    for x in rows:\n        print(model(x))\n"
    )
    assert "followed whole" in workspace(tmp_path, {"a.py": script.format("")}).run("--coverage").stdout
    assert "TL506" in workspace(tmp_path, {"a.py": script.format("model.train()")}).run("--coverage").stdout


def test_a_function_that_predicts_with_gradients_on_is_listed(tmp_path):
    script = "def get_predictions(model, data):\n    for x in data.batches():\n        print(model(x))\n"
    report = workspace(tmp_path, {"a.py": script}).run("--coverage").stdout
    assert "evaluation loop, partly followed" in report and "TL506" in report


@pytest.mark.parametrize(
    ("switch", "is_gap"), [("pass", True), ("maker.eval()", False), ("maker.train()", False)]
)
def test_a_generator_that_is_validated_in_the_mode_that_training_left_is_a_gap(switch, is_gap, tmp_path):
    script = f"""\
maker, critic = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), nn.Linear(4, 1)
first, second = optim.Adam(maker.parameters()), optim.Adam(critic.parameters())
val_loader = torch.utils.data.DataLoader(rows)
for x in loader:
    second.zero_grad()
    (critic(x) - critic(maker(x).detach())).sum().backward()
    second.step()
    first.zero_grad()
    critic(maker(x)).sum().backward()
    first.step()
{switch}
with torch.no_grad():
    for x in val_loader:
        print(maker(x))
"""
    work = workspace(tmp_path, {"train.py": script})
    assert work.run().returncode == 0
    assert ("which may be meant" in work.run("--coverage").stdout) is is_gap


@pytest.mark.parametrize(
    ("switch", "is_gap"), [("pass", True), ("net.train()", False), ("net.eval()", False)]
)
def test_training_that_starts_in_eval_mode_is_a_gap_unless_each_epoch_sets_the_mode(switch, is_gap, tmp_path):
    script = f"""\
net = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
optimizer = optim.Adam(net.parameters())
def test():
    net.eval()
    with torch.no_grad():
        print(net(torch.ones(4)))
net.eval()
for epoch in range(9):
    {switch}
    for x in loader:
        optimizer.zero_grad()
        net(x).sum().backward()
        optimizer.step()
    test()
"""
    work = workspace(tmp_path, {"train.py": script})
    assert work.run().returncode == 0
    assert ("trains in eval mode from the start" in work.run("--coverage").stdout) is is_gap


@pytest.mark.parametrize(("cleared", "is_gap"), [("heads", True), ("trunk", False)])
def test_clearing_only_an_optimizer_that_does_not_step_is_a_gap(cleared, is_gap, tmp_path):
    script = f"""\
net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
trunk, heads = optim.Adam(net.parameters()), optim.Adam(vendor.pick(net))
for x in loader:
    {cleared}.zero_grad()
    net(x).sum().backward()
    trunk.step()
"""
    work = workspace(tmp_path, {"train.py": script})
    assert work.run().returncode == 0
    assert ("clears what another optimizer steps" in work.run("--coverage").stdout) is is_gap


@pytest.mark.parametrize(("test", "is_named"), [("not args.quick", False), ("args.quick", True)])
def test_what_was_lost_on_another_path_is_no_gap_of_this_loop(test, is_named, tmp_path):
    loop = LOOP.format("vendor.build_model()", "optimizer.zero_grad()")
    script = f"import yaml\nif {test}:\n    config = yaml.safe_load(open('run.yaml'))\n"
    script += "if args.quick:\n" + textwrap.indent(loop, "    ")
    work = workspace(tmp_path, {"train.py": script, "run.yaml": "a: ["})
    assert ("run.yaml" in work.run("--coverage").stdout) is is_named


def test_a_step_whose_backward_pass_is_out_of_view_is_a_gap(tmp_path):
    script = WHOLE.replace("model(x).sum().backward()", "vendor.work(x)")
    assert "no backward pass is in view" in workspace(tmp_path, {"train.py": script}).run("--coverage").stdout


def test_unknown_data_in_a_distributed_loop_is_a_gap(tmp_path):
    script = LOOP.format("nn.parallel.DistributedDataParallel(nn.Linear(4, 4))", "optimizer.zero_grad()")
    work = workspace(tmp_path, {"train.py": script.replace("in loader", "in vendor.load().batches")})
    assert "`vendor.load().batches` is not in view, and may make the sampler" in work.run("--coverage").stdout


def test_a_loop_in_which_a_library_runs_the_model_is_listed(tmp_path):
    script = """\
        from torchdiffeq import odeint
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
        for x in DataLoader(rows):
            print(odeint(model, x))
    """
    listed = workspace(tmp_path, {"solve.py": script}).run("--coverage").stdout
    assert "solve.py:8: evaluation loop, partly followed" in listed
    assert "`odeint` is not in view" in listed

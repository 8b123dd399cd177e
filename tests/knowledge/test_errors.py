"""The table of errors knows what torch really says for everyday mistakes."""

import pytest

from torchlint.diagnose.diagnosis import diagnose

HEAD = """import copy, numpy, torch
from torch import nn
from torch.utils.data import DataLoader
x, net = torch.rand(4, 3), nn.Linear(3, 1)
solver = torch.optim.SGD(net.parameters())
"""
DDP = """\
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
"""
MISTAKES = {
    "net(x).backward()": "more than one number",
    "x.T.view(-1)": "contiguous",
    "nn.BatchNorm1d(3)(x[:1])": "single value",
    "x.item()": "one number",
    "x.sum(2)": "number of axes",
    "nn.Conv2d(1, 1, 1)(x)": "number of axes",
    "x[7]": "passes the size",
    "nn.BCELoss()(x + 1, x)": "outside 0 to 1",
    "torch.distributions.Categorical(x / 0 * 0)": "NaN",
    "x.long().softmax(0)": "no kernel",
    "next(iter(DataLoader([None])))": "cannot stack",
    "DataLoader([], shuffle=True)": "is empty",
    "open('a.pt', 'wb').write(b'PK\\3\\4'); torch.load('a.pt')": "cut short",
    "torch.distributed.barrier()": "joined no group",
    "nn.ModuleList()(x)": "no `forward`",
    "plan = torch.optim.lr_scheduler.OneCycleLR(solver, 1, 5)\n"
    "for _ in range(9): solver.step(), plan.step()": "more often",
    "copy.deepcopy(net(x))": "with a graph",
    "torch.from_numpy(numpy.zeros(3)[::-1])": "reversed view",
    "scaler = torch.amp.GradScaler('cpu'); scaler.scale(net.half()(x.half()).sum()).backward()\n"
    "scaler.step(solver)": "are float16",
    DDP + "net.idle = nn.Linear(1, 1); both = nn.parallel.DistributedDataParallel(net)\n"
    "for _ in range(2): both(x).sum().backward()": "got no gradient",
}


@pytest.mark.parametrize("mistake", MISTAKES, ids=list(MISTAKES.values()))
def test_the_real_message_is_known(mistake, tmp_path, torch_runner):
    script = tmp_path / "train.py"
    script.write_text(f"{HEAD}{mistake}\n")
    log = torch_runner.run(script).stderr
    explanations = diagnose(log.encode(), [str(script)], lambda version: []).explanations
    known = next(each for each in explanations if not each.error.is_warning).recognition.known
    assert MISTAKES[mistake] in known.meaning and known.next_step, log

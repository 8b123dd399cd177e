"""Shared layers over a cloud of points, with a learned rotation."""
import torch
import torch.nn.functional as F
from torch import nn


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.turn = nn.Sequential(nn.Conv1d(3, 64, 1), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(64, 9))
        self.convs = nn.ModuleList(nn.Conv1d(a, b, 1) for a, b in ((3, 64), (64, 128), (128, 256)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(b) for b in (64, 128, 256))
        self.head = nn.Linear(256, 40)

    def forward(self, x):
        x = torch.bmm(self.turn(x).view(-1, 3, 3) + torch.eye(3), x)
        for conv, norm in zip(self.convs, self.norms):
            x = F.relu(norm(conv(x)))
        return self.head(torch.max(x, 2)[0])


model = PointNet()
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    loss = F.cross_entropy(model(torch.randn(16, 1024, 3).transpose(2, 1)), torch.randint(40, (16,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

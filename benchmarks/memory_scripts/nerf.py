"""A network that is sampled along rays, and volume rendering."""
import torch
import torch.nn.functional as F
from torch import nn


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(39, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU())
        self.second = nn.Sequential(nn.Linear(96 + 39, 96), nn.ReLU(), nn.Linear(96, 4))

    def forward(self, points):
        coded = torch.cat([points] + [f(points * 2**n) for n in range(6) for f in (torch.sin, torch.cos)], -1)
        return self.second(torch.cat([self.first(coded), coded], -1))


model = Field()
optimizer = torch.optim.Adam(model.parameters())
depths = torch.linspace(2, 6, 48)
for step in range(3):
    origins, directions, colours = torch.randn(512, 3), torch.randn(512, 3), torch.rand(512, 3)
    raw = model(origins[:, None] + directions[:, None] * depths[:, None])
    opacity = 1 - torch.exp(-F.relu(raw[..., 3]) * 0.08)
    weights = opacity * torch.cumprod(1 - opacity + 1e-10, -1)
    loss = (((weights[..., None] * torch.sigmoid(raw[..., :3])).sum(-2) - colours) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

"""Low-rank adapters beside frozen layers."""
import torch
import torch.nn.functional as F
from torch import nn


class Adapted(nn.Module):
    def __init__(self, base, rank=8):
        super().__init__()
        self.base = base
        self.a = nn.Parameter(torch.randn(rank, base.in_features) * 0.01)
        self.b = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, x):
        return self.base(x) + 2.0 * (F.dropout(x, 0.05, self.training) @ self.a.T @ self.b.T)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(384), nn.Linear(384, 1536), nn.Linear(1536, 384)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x))))


model = nn.Sequential(*[Block() for _ in range(4)])
model.requires_grad_(False)
for block in model:
    block.up = Adapted(block.up)
optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
for step in range(3):
    loss = F.smooth_l1_loss(model(torch.randn(8, 64, 384)), torch.randn(8, 64, 384))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

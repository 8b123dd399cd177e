"""Token and channel mixing, with checkpointed blocks."""
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


def mlp(width):
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2, self.tokens, self.channels = nn.LayerNorm(96), nn.LayerNorm(96), mlp(64), mlp(96)

    def forward(self, x):
        x = x + self.tokens(self.norm1(x).transpose(1, 2)).transpose(1, 2)
        return x + self.channels(self.norm2(x))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, 96, 4, 4), nn.Linear(96, 10)
        self.blocks = nn.ModuleList([Block() for _ in range(6)])

    def forward(self, x):
        x = self.patches(x).flatten(2).permute(0, 2, 1)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False)
        return self.head(x.mean(dim=1))


model = Mixer()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(3):
    loss = F.cross_entropy(model(torch.randn(64, 3, 32, 32)), torch.randint(10, (64,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

"""A noise predictor with a time embedding and an average of its weights."""
import copy
import math

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.conv, self.time = nn.GroupNorm(8, width), nn.Conv2d(width, width, 3, padding=1), nn.Linear(64, 2 * width)

    def forward(self, x, time):
        scale, shift = self.time(time)[:, :, None, None].chunk(2, dim=1)
        return x + self.conv(F.silu(self.norm(x) * (1 + scale) + shift))


class Denoiser(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, 3, 3, padding=1)
        self.fine, self.coarse, self.merged = Block(width), Block(width), Block(width)

    def forward(self, x, t):
        angles = t[:, None].float() * torch.exp(-math.log(10000) * torch.arange(32) / 32)[None]
        time = torch.cat([angles.sin(), angles.cos()], dim=-1)
        x = self.fine(self.first(x), time)
        coarse = self.coarse(F.avg_pool2d(x, 2), time)
        return self.last(self.merged(x + F.interpolate(coarse, scale_factor=2, mode="nearest"), time))


model = Denoiser()
average = copy.deepcopy(model).eval()
optimizer = torch.optim.AdamW(model.parameters())
kept = torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)
for step in range(3):
    clean, t = torch.randn(16, 3, 32, 32), torch.randint(0, 1000, (16,))
    noise, share = torch.randn_like(clean), kept[t].view(-1, 1, 1, 1)
    loss = F.mse_loss(model(share.sqrt() * clean + (1 - share).sqrt() * noise, t), noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        for slow, fast in zip(average.parameters(), model.parameters()):
            slow.mul_(0.999).add_(fast, alpha=0.001)

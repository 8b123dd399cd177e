"""Segmentation with skip connections and a Dice term."""
import torch
import torch.nn.functional as F
from torch import nn


def double(a, b):
    return nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(4, b), nn.ReLU(), nn.Conv2d(b, b, 3, padding=1), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, widths=(16, 32, 64)):
        super().__init__()
        self.down = nn.ModuleList(double(a, b) for a, b in zip((3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(w, w // 2, 2, 2) for w in reversed(widths[1:]))
        self.merge = nn.ModuleList(double(w, w // 2) for w in reversed(widths[1:]))
        self.head = nn.Conv2d(widths[0], 5, 1)

    def forward(self, x):
        skips = []
        for level, block in enumerate(self.down):
            x = block(F.max_pool2d(x, 2) if level else x)
            skips.append(x)
        skips.pop()
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        return self.head(x)


model = UNet()
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    images, masks = torch.randn(4, 3, 96, 96), torch.randint(5, (4, 96, 96))
    logits = model(images)
    shares, truth = logits.softmax(1), F.one_hot(masks, 5).permute(0, 3, 1, 2).float()
    dice = 2 * (shares * truth).sum((2, 3)) / (shares.sum((2, 3)) + truth.sum((2, 3)) + 1)
    loss = F.cross_entropy(logits, masks) + 1 - dice.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

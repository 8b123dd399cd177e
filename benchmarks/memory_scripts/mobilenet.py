"""Inverted residuals with squeeze and excitation."""
import torch
import torch.nn.functional as F
from torch import nn


class Inverted(nn.Module):
    def __init__(self, a, b, stride):
        super().__init__()
        wide, self.adds = 4 * a, a == b and stride == 1
        self.expand = nn.Sequential(
            nn.Conv2d(a, wide, 1, bias=False), nn.BatchNorm2d(wide), nn.Hardswish(inplace=True),
            nn.Conv2d(wide, wide, 5, stride, 2, groups=wide, bias=False), nn.BatchNorm2d(wide), nn.ReLU6(inplace=True),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, a, 1), nn.ReLU(), nn.Conv2d(a, wide, 1), nn.Hardsigmoid())
        self.project = nn.Sequential(nn.Conv2d(wide, b, 1, bias=False), nn.BatchNorm2d(b))

    def forward(self, x):
        y = self.expand(x)
        y = self.project(y * self.gate(y))
        return x + y if self.adds else y


shapes = [(16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 40, 2)]
model = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), *(Inverted(*each) for each in shapes), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(40, 10))
optimizer = torch.optim.RMSprop(model.parameters(), momentum=0.9)
for step in range(3):
    loss = F.cross_entropy(model(torch.randn(16, 3, 64, 64)), torch.randint(10, (16,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

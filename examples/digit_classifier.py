"""A classifier that was sized for 32x32 pictures, and gets 28x28 ones. It raises at the first batch."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


class Digits(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(1, 6, 5)
        self.second = nn.Conv2d(6, 16, 5)
        self.fc = nn.Linear(16 * 5 * 5, 10)

    def forward(self, pictures):
        x = F.max_pool2d(self.first(pictures).relu(), 2)
        x = F.max_pool2d(self.second(x).relu(), 2)
        return self.fc(x.flatten(1))


digits = TensorDataset(torch.rand(64, 1, 28, 28), torch.randint(0, 10, (64,)))
model = Digits()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for pictures, labels in DataLoader(digits, batch_size=16):
    optimizer.zero_grad()
    F.cross_entropy(model(pictures), labels).backward()
    optimizer.step()

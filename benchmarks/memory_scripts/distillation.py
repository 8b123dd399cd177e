"""A frozen teacher and a small student."""
import torch
import torch.nn.functional as F
from torch import nn


def network(width):
    return nn.Sequential(
        nn.Conv2d(3, width, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(width, 2 * width, 5), nn.ReLU(),
        nn.MaxPool2d(2), nn.Flatten(), nn.Linear(50 * width, 100),
    )


teacher, student = network(64).eval(), network(24)
optimizer = torch.optim.Adam(student.parameters())
for step in range(3):
    images, labels = torch.randn(96, 3, 32, 32), torch.randint(100, (96,))
    with torch.no_grad():
        soft = F.softmax(teacher(images) / 4, dim=1)
    logits = student(images)
    loss = 16 * F.kl_div(F.log_softmax(logits / 4, dim=1), soft, reduction="batchmean") + F.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

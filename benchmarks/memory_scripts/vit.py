"""A vision transformer with a class token."""
import torch
import torch.nn.functional as F
from torch import nn


class ViT(nn.Module):
    def __init__(self, width=96, patch=4, side=32):
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, (side // patch) ** 2 + 1, width) * 0.02)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.1, "gelu", batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 100))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat((self.token.expand(x.shape[0], -1, -1), x), 1) + self.positions
        return self.head(self.encoder(x)[:, 0])


model = ViT()
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
for step in range(3):
    loss = F.cross_entropy(model(torch.randn(24, 3, 32, 32)), torch.randint(100, (24,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

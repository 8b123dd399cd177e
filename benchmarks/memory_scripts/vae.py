"""A convolutional variational autoencoder."""
import torch
import torch.nn.functional as F
from torch import nn


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(1, 32, 4, 2, 1), nn.ELU(), nn.Conv2d(32, 64, 4, 2, 1), nn.ELU(), nn.Flatten())
        self.mean, self.spread = nn.Linear(64 * 49, 32), nn.Linear(64 * 49, 32)
        self.decoder = nn.Sequential(
            nn.Linear(32, 64 * 49), nn.Unflatten(1, (64, 7, 7)), nn.ELU(), nn.ConvTranspose2d(64, 32, 4, 2, 1),
            nn.ELU(), nn.ConvTranspose2d(32, 1, 4, 2, 1), nn.Sigmoid(),
        )

    def forward(self, x):
        h = self.encoder(x)
        mean, log_variance = self.mean(h), self.spread(h)
        return self.decoder(mean + torch.randn_like(mean) * (0.5 * log_variance).exp()), mean, log_variance


model = VAE()
optimizer = torch.optim.Adam(model.parameters())
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(300, 1, 28, 28)), batch_size=128)
for (images,) in loader:
    made, mean, log_variance = model(images)
    loss = F.binary_cross_entropy(made, images, reduction="sum") - 0.5 * torch.sum(1 + log_variance - mean**2 - log_variance.exp())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

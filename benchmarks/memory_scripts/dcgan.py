"""A generator and a discriminator that take turns."""
import torch
import torch.nn.functional as F
from torch import nn


def up(a, b, *shape):
    return [nn.ConvTranspose2d(a, b, 4, *shape, bias=False), nn.BatchNorm2d(b), nn.ReLU(True)]


def down(a, b):
    return [nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.LeakyReLU(0.2, inplace=True)]


generator = nn.Sequential(*up(64, 128), *up(128, 64, 2, 1), *up(64, 32, 2, 1), nn.ConvTranspose2d(32, 3, 4, 2, 1), nn.Tanh())
critic = nn.Sequential(*down(3, 32), *down(32, 64), *down(64, 128), nn.Conv2d(128, 1, 4), nn.Flatten(0))
for_generator = torch.optim.Adam(generator.parameters(), 2e-4, betas=(0.5, 0.999))
for_critic = torch.optim.Adam(critic.parameters(), 2e-4, betas=(0.5, 0.999))
for step in range(3):
    critic.zero_grad()
    F.softplus(-critic(torch.randn(64, 3, 32, 32))).mean().backward()
    fake = generator(torch.randn(64, 64, 1, 1))
    F.softplus(critic(fake.detach())).mean().backward()
    for_critic.step()
    generator.zero_grad()
    F.softplus(-critic(fake)).mean().backward()
    for_generator.step()

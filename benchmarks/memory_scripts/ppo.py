"""An actor and a critic on minibatches of a rollout."""
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten(), nn.Linear(2592, 256), nn.Tanh())
        self.actor, self.critic = nn.Linear(256, 6), nn.Linear(256, 1)

    def forward(self, frames):
        hidden = self.trunk(frames / 255.0)
        return Categorical(logits=self.actor(hidden)), self.critic(hidden).flatten()


agent = Agent()
optimizer = torch.optim.Adam(agent.parameters(), eps=1e-5)
frames = torch.randint(256, (256, 4, 84, 84), dtype=torch.uint8)
actions, old, returns = torch.randint(6, (256,)), torch.randn(256), torch.randn(256)
for picked in torch.randperm(256).split(64):
    policy, values = agent(frames[picked])
    ratio, advantage = (policy.log_prob(actions[picked]) - old[picked]).exp(), returns[picked] - values.detach()
    clipped = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    loss = -clipped.mean() + 0.5 * (values - returns[picked]).square().mean() - 0.01 * policy.entropy().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

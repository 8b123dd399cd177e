"""The step that torch-preflight measured on a T4, with transformers' three models spelled out. It is never run."""
import argparse
import math

import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

WIDTH, HEADS = 768, 12


def attend(q, k, v, is_causal):
    q, k, v = (x.view(*x.shape[:2], HEADS, -1).transpose(1, 2) for x in (q, k, v))
    made = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, is_causal=is_causal)
    return made.transpose(1, 2).contiguous().flatten(2)


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.drop = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH), nn.Dropout(0.1)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        x = x + self.drop(self.out(attend(*self.qkv(self.first(x)).split(WIDTH, 2), True)))
        h = self.up(self.second(x))
        h = 0.5 * h * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (h + 0.044715 * torch.pow(h, 3.0))))
        return x + self.drop(self.down(h))


class GPT2(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50257, WIDTH), nn.Embedding(1024, WIDTH)
        self.body = nn.Sequential(nn.Dropout(0.1), *(Causal() for _ in range(12)), nn.LayerNorm(WIDTH))

    def forward(self, ids):
        x = self.body(self.words(ids) + self.places(torch.arange(ids.size(1), device=ids.device)))
        logits = F.linear(x, self.words.weight)
        return logits, F.cross_entropy(logits.float().flatten(0, 1), ids.flatten())


class Encoding(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.first, self.second, self.drop = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH), nn.Dropout(rate)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(0.1))

    def forward(self, x):
        x = self.first(x + self.drop(self.out(attend(self.q(x), self.k(x), self.v(x), False))))
        return self.second(x + self.feed(x))


class Bert(nn.Module):
    def __init__(self, is_distilled):
        super().__init__()
        self.words, self.places = nn.Embedding(30522, WIDTH), nn.Embedding(512, WIDTH)
        blocks = [Encoding(0.0) for _ in range(6)] if is_distilled else [Encoding(0.1) for _ in range(12)]
        self.body = nn.Sequential(nn.LayerNorm(WIDTH), nn.Dropout(0.1), *blocks)
        self.kinds = None if is_distilled else nn.Embedding(2, WIDTH)
        self.pooler = None if is_distilled else nn.Linear(WIDTH, WIDTH)

    def forward(self, ids):
        x = self.words(ids) + self.places(torch.arange(ids.size(1), device=ids.device))
        x = self.body(x if self.kinds is None else x + self.kinds(torch.zeros_like(ids)))
        return x, x.float().pow(2).mean()


parser = argparse.ArgumentParser()
parser.add_argument("--model")
parser.add_argument("--batch-size", type=int)
parser.add_argument("--length", type=int)
args = parser.parse_args()

if args.model == "resnet50":
    model = torchvision.models.resnet50().cuda()
    given = torch.randn(args.batch_size, 3, args.length, args.length, device="cuda")
    labels = torch.randint(1000, (args.batch_size,), device="cuda")
else:
    model = (GPT2() if args.model == "gpt2" else Bert(args.model == "distilbert")).cuda()
    given = torch.randint(30000, (args.batch_size, args.length), device="cuda")
optimizer = torch.optim.AdamW(model.parameters())


def train():
    optimizer.zero_grad()
    # It picks bfloat16, which a T4 only emulates, and so has no fused attention for.
    with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
        made = model(given)
        loss = F.cross_entropy(made, labels) if args.model == "resnet50" else made[1]
    loss.backward()
    optimizer.step()


train()
train()

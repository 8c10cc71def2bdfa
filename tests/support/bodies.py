"""Bodies as users write them: one with odd but sound parameters, and one for each mistake."""

import numpy as np
import torch
from torch import nn


class Sound(nn.Module):
    def __init__(self, inputs, hidden, activation):
        super().__init__()
        self.layer, self.activation = nn.Linear(inputs, hidden[-1]), activation
        self.extend(hidden[-1])

    def extend(self, width):
        pass

    def forward(self, x):
        return self.finish(self.activation(self.layer(x)))

    def finish(self, features):
        return features


class Odd(Sound):
    """Parameters of 0 to 4 dimensions, a transposed one, a tied one, two that share a gradient
    and a random buffer. It also needs a contiguous matrix."""

    def extend(self, width):
        self.gain, self.norm = nn.Parameter(torch.tensor(1.0)), nn.LayerNorm(width)
        self.conv1, self.conv2 = nn.Conv1d(2, 2, 3, padding=1), nn.Conv2d(2, 2, 3, padding=1)
        self.transposed = nn.Parameter(torch.randn(width, width).T / width)
        self.summand = nn.Parameter(torch.zeros(width, width))
        self.tied, self.unused_dropout = self.norm, nn.Dropout(0.0)
        self.register_buffer("phase", torch.rand(width))

    def forward(self, x):
        rows, _ = x.shape
        h = self.norm(super().forward(x.view(-1).view(rows, -1)))
        h = self.conv2(self.conv1(h.view(rows, 2, -1)).reshape(rows, 2, 2, -1)).flatten(1)
        h = h @ (self.transposed + self.summand)
        return self.gain * self.tied(self.unused_dropout(h) + self.phase)


class NoActivation(nn.Linear):
    def __init__(self, inputs, hidden):
        super().__init__(inputs, hidden[-1])


class Narrow(Sound):
    def finish(self, features):
        return features[:, 1:]


class Pair(Sound):
    def finish(self, features):
        return features, None


class Misfit(Sound):
    def finish(self, features):
        return self.layer(features)


class NotFinite(Sound):
    def finish(self, features):
        return (features - 1).log()


class Dropout(Sound):
    def finish(self, features):
        return nn.functional.dropout(features, 1e-6, self.training)


class BatchNorm(Sound):
    def extend(self, width):
        self.norm = nn.BatchNorm1d(width)

    def finish(self, features):
        return self.norm(features)


class BatchMean(Sound):
    def finish(self, features):
        return features - features.mean(0)


class Gated(Sound):
    def extend(self, width):
        self.gate = nn.Parameter(torch.zeros(()))

    def finish(self, features):
        return features - self.gate * features.mean(0)


class Lazy(Sound):
    def extend(self, width):
        self.layer = nn.LazyLinear(width)


class Squeezed(Sound):
    def finish(self, features):
        return features.squeeze()


class Counts(Sound):
    calls = 0

    def finish(self, features):
        self.calls += 1
        return features


class Moody(Sound):
    def finish(self, features):
        return features if self.training else 2 * features


class InPlace(Sound):
    def forward(self, x):
        return super().forward(x.clamp_(-1, 1))


class PlainTensor(Sound):
    def extend(self, width):
        self.phase = torch.rand(width)


class PlainList(Sound):
    def extend(self, width):
        self.more = [nn.Linear(width, width)]

    def finish(self, features):
        return self.more[0](features)


class Unseeded(Sound):
    def extend(self, width):
        self.layer.bias.data.copy_(torch.from_numpy(np.random.default_rng().normal(size=width)))


class Unused(Sound):
    def extend(self, width):
        self.spare = nn.Linear(width, width)


class Detached(Sound):
    def finish(self, features):
        return features.detach()


class Branching(Sound):
    def finish(self, features):
        return features if features.max() < 100 else features / 100


class NoDevice(Sound):
    def finish(self, features):
        return features + torch.ones(features.shape[1])

"""Small random candidates, and finite differences."""

import numpy as np

from nnexp.activations import Activation
from nnexp.data.problem import Rows
from nnexp.network import Network, append_bias_row
from nnexp.trainers.pruning.candidate import Candidate


class Softplus(Activation):
    """A plugin's activation, which is not 0 at 0."""

    name = "softplus"

    def compute_output(self, net):
        return np.logaddexp(0, net)

    def compute_derivative(self, net):
        return 1 / (1 + np.exp(-net))


def make_candidate(hidden, output, rows, seed, penalty=0.1, activation="tanh", shortcuts=False):
    rng, (kind, count) = np.random.default_rng(seed), output
    plugin = Softplus() if activation == "softplus" else None
    network = Network((3, *hidden, count), activation, kind, shortcuts and bool(hidden), plugin)
    targets = np.eye(max(count, 2))[:count, rng.integers(max(count, 2), size=rows)]
    data = Rows(append_bias_row(rng.normal(size=(3, rows))), targets)
    return network, data, Candidate(network, data, rng.normal(size=network.size), penalty)


def compute_jacobian(function, weights, indices):
    steps = 1e-6 * np.eye(len(weights))[indices]
    return np.array([(function(weights + step) - function(weights - step)) / 2e-6 for step in steps])

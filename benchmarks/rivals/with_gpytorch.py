"""GPyTorch, with a kernel written for the job. Its `RBFKernelGrad` would add a row for each value of h."""

import warnings
from contextlib import ExitStack
from functools import partial

import gpytorch
import numpy as np
import torch
from baseline import Baseline
from gpytorch import settings

_PRECONDITIONER_RANK = 200
_MOST_ITERATIONS = 100  # More would cost more than Cholesky.

warnings.filterwarnings("ignore", "CG terminated")  # An answer counts only if it is right.


class _Velocities(gpytorch.kernels.Kernel):
    """The covariance of derivatives of a Gaussian process. An input is a point, then its directions."""

    def __init__(self, width, directions, length_scale):
        super().__init__()
        self.width, self.directions, self.gamma = width, directions, 2 / length_scale**2

    def num_outputs_per_input(self, x1, x2):
        return self.directions

    def forward(self, x1, x2, **_):
        (u, a), (v, b) = (
            (x[:, : self.width], x[:, self.width :].unflatten(1, (-1, self.width))) for x in (x1, x2)
        )
        kernel = self.gamma * self.covar_dist(u, v, square_dist=True).mul_(-self.gamma / 2).exp_()
        left = torch.einsum("iam,im->ia", a, u)[:, :, None] - a @ v.T
        right = torch.einsum("jbm,jm->jb", b, v) - torch.einsum("im,jbm->ijb", u, b)
        gram = (a.flatten(0, 1) @ b.flatten(0, 1).T).view(len(u), -1, len(v), self.directions)
        gram.addcmul_(left[..., None], right[:, None], value=self.gamma).mul_(kernel[:, None, :, None])
        return gram.view(len(u) * self.directions, -1)


def _cholesky():
    return [settings.fast_computations(solves=False)]


def _conjugate_gradients():
    return [
        settings.max_cholesky_size(0),
        settings.min_preconditioning_size(0),
        settings.max_preconditioner_size(_PRECONDITIONER_RANK),
        settings.preconditioner_tolerance(1e-12),
        settings.cg_tolerance(1e-7),
        settings.max_cg_iterations(_MOST_ITERATIONS),
    ]


def fits(system, length_scale, ridge):
    baseline = Baseline(system)

    def fit(method, z, zdot):
        (n, d), roots = z.shape, np.linalg.cholesky(baseline.metric(z))
        frames, zdot = roots.mT @ baseline.frames(z), roots.mT @ zdot[..., None]
        inputs = torch.from_numpy(np.hstack([baseline.features(z)[:, :, 0], frames.reshape(n, -1)]))
        with ExitStack() as stack:
            for setting in [torch.no_grad(), settings.lazily_evaluate_kernels(False), *method()]:
                stack.enter_context(setting)
            covariance = _Velocities(frames.shape[2], d, length_scale)(inputs).add_jitter(n * ridge)
            duals = covariance.solve(torch.from_numpy(zdot.ravel())).numpy()
        return np.einsum("ia,iam->im", duals.reshape(n, d), frames)

    return [partial(fit, method) for method in (_cholesky, _conjugate_gradients)]

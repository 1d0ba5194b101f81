"""sGDML, given the permutations that it would otherwise search for."""

import builtins
from importlib.util import find_spec

import numpy as np

from symham.runtime.threads import thread_count

# sGDML 1.0.3 uses one name that NumPy has dropped, and another that exists only beside PyTorch.
np.in1d, builtins.torch = np.isin, None

from sgdml.predict import GDMLPredict  # noqa: E402
from sgdml.train import GDMLTrain  # noqa: E402

ELEMENTS = [6, 6, 8, 1, 1, 1, 1, 1, 1]


def fit(frames, permutations, length_scale, shift):
    """The model for a dict of coords, forces and energies, by the dense solver."""
    task = dict.fromkeys(["dataset_name", "dataset_theory", "md5_train", "md5_valid", "idxs_valid"], "")
    task |= {"z": np.array(ELEMENTS), "perms": np.array(permutations), "sig": length_scale, "lam": shift}
    task |= {"R_train": frames["coords"], "F_train": frames["forces"], "E_train": frames["energies"]}
    task |= {"idxs_train": np.arange(len(frames["coords"])), "use_E": True, "use_E_cstr": False}
    return GDMLTrain(max_memory=20, max_processes=thread_count()).train(task | {"use_sym": True})


def forces(model):
    """Functions from flat frames to their forces: in this process, shared out in two ways, and by PyTorch."""

    def way(workers, by_frames):
        predictor = GDMLPredict(model, num_workers=workers, max_processes=thread_count())
        predictor._set_num_workers(workers)
        predictor._set_bulk_mp(by_frames)
        return lambda z: predictor.predict(z)[1]

    ways = [way(0, False), way(thread_count(), False), way(thread_count(), True)]
    if find_spec("torch"):
        on_torch = GDMLPredict(model, use_torch=True)
        ways.append(lambda z: on_torch.predict(z)[1])
    return ways

"""Batch back-propagation in FANN's float64 library (Debian's libfann-dev). All epochs run inside C."""

import ctypes
import ctypes.util
import tempfile
from pathlib import Path

import numpy as np

CONNECTION = np.dtype([("source", "u4"), ("target", "u4"), ("weight", "f8")])
SIGMOID, BATCH, LINEAR_ERROR = 3, 1, 0


class Fann:
    """Logistic units and summed squared error. FANN's batch training has no momentum, which saves it work."""

    def __init__(self, sizes: tuple[int, ...], inputs: np.ndarray, targets: np.ndarray, rate: float) -> None:
        self.library = library = ctypes.CDLL(ctypes.util.find_library("doublefann") or "libdoublefann.so")
        library.fann_create_standard_array.restype = library.fann_read_train_from_file.restype = (
            ctypes.c_void_p
        )
        self.network = ctypes.c_void_p(
            library.fann_create_standard_array(len(sizes), (ctypes.c_uint * len(sizes))(*sizes))
        )
        library.fann_set_activation_function_hidden(self.network, SIGMOID)
        library.fann_set_activation_function_output(self.network, SIGMOID)
        library.fann_set_training_algorithm(self.network, BATCH)
        library.fann_set_train_error_function(self.network, LINEAR_ERROR)
        # FANN averages the gradient over the rows.
        library.fann_set_learning_rate(self.network, ctypes.c_float(rate * inputs.shape[1]))
        with tempfile.TemporaryDirectory() as directory:
            path, header = Path(directory, "rows"), f"{inputs.shape[1]} {len(inputs)} {len(targets)}"
            np.savetxt(path, np.vstack([inputs, targets]).T, header=header, comments="")
            self.rows = ctypes.c_void_p(library.fann_read_train_from_file(bytes(path)))

    def train(self, weights: np.ndarray, epochs: int) -> np.ndarray:
        connections = np.zeros(len(weights), CONNECTION)
        pointer = ctypes.c_void_p(connections.ctypes.data)
        self.library.fann_get_connection_array(self.network, pointer)
        connections["weight"] = weights
        self.library.fann_set_weight_array(self.network, pointer, len(connections))
        self.library.fann_train_on_data(self.network, self.rows, epochs, 0, ctypes.c_float(0))
        self.library.fann_get_connection_array(self.network, pointer)
        return connections["weight"]

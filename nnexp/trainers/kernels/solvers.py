"""The two loops that drive any solver: `minimize` for pruning, and `train_epochs` under a monitor."""

from types import ModuleType
from typing import Any

from nnexp.network import Array
from nnexp.status import RUNNING
from nnexp.trainers.kernels import gauss_newton, lbfgs
from nnexp.trainers.kernels.jit import jit_kernel
from nnexp.trainers.kernels.monitoring import record_epoch
from nnexp.trainers.kernels.solver_state import accept_trial
from nnexp.trainers.kernels.sparse_pass import SparseObjective, compute_validation_loss, evaluate_cost
from nnexp.trainers.measures import Measures
from nnexp.trainers.stopping import Records


def _compile_minimize(solver: ModuleType) -> Any:
    judge_trial, propose_trial = solver.judge_trial, solver.propose_trial

    def minimize(objective: SparseObjective, state: Any, max_round_count: int) -> tuple[float, int, bool]:
        """Descend from `state.trial_weights`. Return the loss, the pass count, and whether it converged."""
        loss, pass_count = 0.0, 0
        while True:
            cost, trial_loss = evaluate_cost(objective, state.trial_weights, state.trial_gradient, None)
            has_converged, pass_count = False, pass_count + 1
            if judge_trial(state, cost):
                loss, has_converged = trial_loss, accept_trial(state, cost)
            has_converged = has_converged or not propose_trial(state, objective)
            if has_converged or state.scalars[0].round_count > max_round_count:
                return loss, pass_count, has_converged

    return jit_kernel(minimize)


def _compile_train_epochs(solver: ModuleType) -> Any:
    judge_trial, propose_trial = solver.judge_trial, solver.propose_trial

    def train_epochs(
        objective: SparseObjective,
        validation_blocks: Array,
        measures: Measures,
        state: Any,
        records: Records,
        run: int,
        epochs: tuple[int, int],
    ) -> int:
        """Train `run` through `epochs` (start, stop), or until it ends. Return its status."""
        scalars = state.scalars[0]
        for epoch in range(epochs[0], epochs[1]):
            if epoch == 0:
                scalars.step_count = 0
                for i in range(len(state.weights)):
                    state.trial_weights[i] = records.parameters[run, i]
            has_converged = has_stalled = epoch > 0 and not propose_trial(state, objective)
            if not has_stalled:
                cost, error = evaluate_cost(objective, state.trial_weights, state.trial_gradient, measures)
                if judge_trial(state, cost):
                    scalars.error, has_converged = error, accept_trial(state, cost)
                    scalars.validation_loss = compute_validation_loss(
                        objective, state.weights, validation_blocks, measures
                    )
            status: int = record_epoch(
                records, run, epoch - has_stalled, scalars.error, scalars.validation_loss, state.weights,
                has_converged,
            )  # fmt: skip
            if status != RUNNING:
                return status
        return RUNNING

    return jit_kernel(train_epochs)


minimize_lbfgs, minimize_gauss_newton = _compile_minimize(lbfgs), _compile_minimize(gauss_newton)
train_lbfgs, train_gauss_newton = _compile_train_epochs(lbfgs), _compile_train_epochs(gauss_newton)


@jit_kernel
def submit_lbfgs_trial(state: lbfgs.LbfgsState, cost: float) -> tuple[bool, bool]:
    """One epoch for a caller that evaluates the trials. Return whether it is accepted, and has converged."""
    is_accepted = lbfgs.judge_trial(state, cost)
    return is_accepted, (is_accepted and accept_trial(state, cost)) or not lbfgs.propose_trial(state, None)

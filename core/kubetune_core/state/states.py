"""The states and stop reasons of an experiment. The values are stored and documented, so they cannot change."""

from enum import StrEnum


class ExperimentState(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    # The search has stopped, and a worker refits the best trial and writes the output.
    FINISHING = "Finishing"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class StopReason(StrEnum):
    # The search stopped, and the experiment can still succeed.
    TIME_LIMIT = "TimeLimit"
    TRIAL_LIMIT = "TrialLimit"
    SPACE_EXHAUSTED = "SpaceExhausted"
    SCORE_REACHED = "ScoreReached"
    STAGNATION = "Stagnation"
    PLATEAU = "Plateau"
    CONVERGED = "Converged"
    LEVELS_FINISHED = "LevelsFinished"
    LEVEL_FAILED = "LevelFailed"
    DEADLINE = "Deadline"
    QUORUM = "Quorum"
    # Also the reason of a failure, if no trial had a score.
    INTERRUPTED = "Interrupted"

    # The experiment failed.
    ABORTED = "Aborted"
    BAD_INPUT = "BadInput"
    NO_RESULT = "NoResult"
    LEARNER_FAILED = "LearnerFailed"
    REFIT_FAILED = "RefitFailed"
    OUTPUT_FAILED = "OutputFailed"
    WORKER_FAILED = "WorkerFailed"
    WORKERS_KEEP_DYING = "WorkersKeepDying"
    WORKERS_CRASHED = "WorkersCrashed"
    AGGREGATOR_FAILED = "AggregatorFailed"
    NO_QUORUM = "NoQuorum"
    TRAINING_FAILED = "TrainingFailed"

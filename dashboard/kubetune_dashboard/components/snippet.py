"""The best configuration as Python source code."""

from kubetune_dashboard.data.runs import Run


def build_python_snippet(run: Run) -> str:
    """Return code that defines `params` and, if the learner has an estimator class, `model`.

    The run must have a best trial.
    """
    best, display = run.summary.best, run.summary.display
    assert best is not None
    params = run.summary.fixed_params | best.params | display.estimator_params
    if best.budget and display.budget_parameter:
        params[display.budget_parameter] = best.budget
    lines = ["params = {", *(f"    {name!r}: {value!r}," for name, value in params.items()), "}"]
    if best.budget and not display.budget_parameter:
        lines.append(f"budget = {best.budget}")
    if display.estimator:
        module_name, _, class_name = display.estimator.rpartition(".")
        lines = [f"from {module_name} import {class_name}", "", *lines, f"model = {class_name}(**params)"]
    return "\n".join(lines)

from functools import partial

import numpy as np

from kubetune.api.shipping import ship_function


def test_the_generated_module_depends_on_the_functions_code_and_values(tmp_path):
    def generate_module(code, **values):
        namespace = {"__name__": "__main__", "partial": partial, **values}
        exec(code, namespace)
        ship_function(namespace["objective"], tmp_path)
        return (tmp_path / "kubetune_objective.py").read_text()

    template = "def helper(): return [rows.sum() for _ in 'a']\ndef objective(trial): return helper()[0] + {}"
    first = generate_module(template.format(1), rows=np.arange(3))
    assert generate_module("\n\n" + template.format(1), rows=np.arange(3), unused=5) == first
    assert (
        generate_module(template.format(2), rows=np.arange(3))
        != first
        != generate_module(template.format(1), rows=np.arange(4))
    )
    for code in (
        "objective = (lambda n: lambda trial: n)({})",
        "objective = partial(lambda n, trial: n, {})",
        "class A:\n def __call__(self, trial): return self.n\nobjective = A()\nobjective.n = {}",
    ):
        assert (
            generate_module(code.format(1))
            == generate_module(code.format(1))
            != generate_module(code.format(2))
        )


def test_the_generated_module_has_the_text_that_format_1_hashed(tmp_path):
    assert ship_function(lambda trial: 0, tmp_path) == "kubetune_objective:objective"
    assert (tmp_path / "kubetune_objective.py").read_text().partition("\n")[2] == (
        "from pathlib import Path\n"
        "from kubetune.api.shipping import unpack\n"
        "objective = unpack(Path(__file__).with_suffix('.pickle').read_bytes())\n"
    )

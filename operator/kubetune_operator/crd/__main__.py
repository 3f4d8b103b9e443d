"""Print the CustomResourceDefinition as YAML: `python -m kubetune_operator.crd`."""

import sys

from ruamel.yaml import YAML

from kubetune_operator.crd.definition import build_definition


def main() -> None:
    yaml = YAML()
    yaml.width = 1000
    yaml.representer.ignore_aliases = lambda _: True
    print("# Generated from the spec models by `make crd`. Do not edit.")
    yaml.dump(build_definition(), sys.stdout)


if __name__ == "__main__":
    main()

name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [lint test, test-cluster]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: azure/setup-helm@v4
        if: matrix.target == 'test-cluster'
      - uses: helm/kind-action@v1
        if: matrix.target == 'test-cluster'
        with:
          install_only: true
      - run: make ${{ matrix.target }}

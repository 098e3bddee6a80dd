name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.14", "3.15"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install torch's small build
        run: python3 -m venv .venv && .venv/bin/pip install 'torch<2.16' --index-url https://download.pytorch.org/whl/cpu
      - run: ./with-venv pytest -n 2

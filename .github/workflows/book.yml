name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      NNTHEORY_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      # The runner has Chrome. Ubuntu's own Chromium is a snap, which Playwright cannot drive.
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/run
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # The route without make, as the guide gives it.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python -m pip install --only-binary ":all:" -c constraints.txt -e ".[book,dev]"
      - run: python -m pytest -q --doctest-modules src tests/core
      - run: nntheory list embedding/beyond
      - run: nntheory run embedding/splitting --timeout 300
      - run: nntheory book --no-execute

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

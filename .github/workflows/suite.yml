name: Suite

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      mac:
        description: Also run on the self-hosted Mac's GPU
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: suite-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # A hosted Mac's GPU is a virtual one, so they run on the CPU, and their result files say so.
  hosted:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-15]
        env: [torch-mps, mlx, paddle-cpu]
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the Fortran runtime of Paddle's LAPACK
        if: runner.os == 'macOS' && matrix.env == 'paddle-cpu'
        run: brew install gcc
      - run: python -m pip install tox
      - run: tox -e ${{ matrix.env }} -- --profile full --shard ${{ matrix.shard }}/2
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.os }}-${{ matrix.env }}-${{ matrix.shard }}
          path: results/*.jsonl

  # Opt in with the input above, or with the repository variable SELF_HOSTED_MAC=true.
  # Never for pull requests, which would run a stranger's code on that machine.
  apple-gpu:
    if: github.event_name != 'pull_request' && (inputs.mac || vars.SELF_HOSTED_MAC == 'true')
    runs-on: [self-hosted, macOS, ARM64]
    timeout-minutes: 60
    env:
      XBACKEND_REQUIRE_GPU: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make matrix ARGS="--profile full"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-self-hosted-mac
          path: results/*.jsonl

  # Red results are published too: showing them is what the page is for.
  merge:
    needs: [hosted, apple-gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install '.[suite]'
      - uses: actions/download-artifact@v7
        with:
          pattern: results-*
          path: results
      - run: xbackend matrix results community-results --out site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  publish:
    needs: merge
    if: ${{ !cancelled() && needs.merge.result == 'success' && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

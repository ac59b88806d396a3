name: Newest releases

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      actions: read # to fetch the last run's results
    strategy:
      fail-fast: false
      matrix:
        framework: [torch, mlx, paddle]
    env:
      FRAMEWORK: ${{ matrix.framework }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the newest release
        run: python -m pip install ".[suite,$FRAMEWORK]"
      - run: xbackend run -b "$FRAMEWORK" --profile full
      - name: Fuzz with a new seed
        if: ${{ !cancelled() }}
        run: xbackend fuzz -b "$FRAMEWORK" --seed "$GITHUB_RUN_ID" --seconds 600 --out faults
      - name: Compare with the last run that left results
        if: ${{ !cancelled() }}
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          for id in $(gh run list --workflow weekly.yml --branch "$GITHUB_REF_NAME" --status completed \
              --json databaseId --jq '.[].databaseId'); do
            if gh run download "$id" --name "newest-$FRAMEWORK" --dir last; then
              xbackend diff last/*.jsonl results/*.jsonl | tee -a "$GITHUB_STEP_SUMMARY"
              exit
            fi
          done
          echo "There is no earlier run to compare with." | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: newest-${{ matrix.framework }}
          path: results/*.jsonl
      - uses: actions/upload-artifact@v7
        if: ${{ failure() }}
        with:
          name: faults-${{ matrix.framework }}
          path: faults
          if-no-files-found: ignore

  metal:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        framework: [torch, mlx]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Run the whole suite on the pinned release's Metal kernels
        run: make metal ARGS=${{ matrix.framework }}

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install tox
      - name: Try every command at the lowest releases that the project declares
        run: tox -e lowest

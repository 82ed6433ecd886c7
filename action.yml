name: Playbill
description: >-
  Resolve issues, review pull requests or run any program.
  Anyone who can read the repository can read the run's whole log.

inputs:
  program:
    description: A built-in program, such as issue or review, or the path of a program file.
    default: issue
  args:
    description: Options for each start and resume of the run, such as --max-cost 5.
    default: ""
  message:
    description: What a new run gets as -m.
    default: ""
  label:
    description: The label that starts a run.
    default: playbill
  approve:
    description: The gate to pass in the name of whoever approved this job's environment.
    default: ""
  token:
    description: The token for the forge.
    default: ${{ github.token }}

outputs:
  run:
    description: The run's id. Empty if the event called for no run.
    value: ${{ steps.work.outputs.run }}
  status:
    description: One of success, waiting, failed and aborted.
    value: ${{ steps.keep.outputs.status }}
  pull-request:
    description: The address of the run's pull request, if it has one.
    value: ${{ steps.keep.outputs.pull-request }}

runs:
  using: composite
  steps:
    # Never a pull request's own files: a review reads those in a folder apart.
    - if: hashFiles('.git/HEAD') == ''
      uses: actions/checkout@v4
      with:
        ref: ${{ github.event.pull_request && github.event.repository.default_branch || '' }}
        token: ${{ inputs.token }}
        persist-credentials: false

    - name: Install Playbill
      shell: bash
      run: |
        python3 -I -m venv "$RUNNER_TEMP/playbill"
        "$RUNNER_TEMP/playbill/bin/python" -I -m pip install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/requirements.lock" "$GITHUB_ACTION_PATH"

    - id: work
      name: Start or resume the run
      shell: bash
      run: exec "$RUNNER_TEMP/playbill/bin/python" -P -m playbill_hosts.action work
      env:
        PLAYBILL_INPUT_PROGRAM: ${{ inputs.program }}
        PLAYBILL_INPUT_ARGS: ${{ inputs.args }}
        PLAYBILL_INPUT_MESSAGE: ${{ inputs.message }}
        PLAYBILL_INPUT_LABEL: ${{ inputs.label }}
        PLAYBILL_INPUT_APPROVE: ${{ inputs.approve }}
        PLAYBILL_INPUT_TOKEN: ${{ inputs.token }}

    - id: keep
      name: Keep the run for the next job
      if: always() && steps.work.outputs.run
      shell: bash
      run: exec "$RUNNER_TEMP/playbill/bin/python" -P -m playbill_hosts.action keep
      env:
        PLAYBILL_INPUT_RUN: ${{ steps.work.outputs.run }}
        PLAYBILL_INPUT_TOKEN: ${{ inputs.token }}

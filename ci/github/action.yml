name: Upload to onpar
description: Send test results to an onpar server.

inputs:
  url:
    description: The server's public URL.
    required: true
  project:
    description: The project's name.
    required: true
  platform:
    description: Where the tests ran, such as rocm/mi350.
    required: true
  paths:
    description: Result files, folders or archives, one per line. A line that names no file is taken as a glob.
    required: true
  token:
    description: A token with scope upload. Without it, the job needs the permission id-token write, and uploads by OIDC.
  binary-url:
    description: Where to download the onpar binary. Without it, the one on the PATH is used, else the server's own.
  binary-sha256:
    description: That binary's SHA-256, which is required with binary-url.
  config:
    description: How the suite was run.
  shard:
    description: Which shard this job ran, as i/n.
  job:
    description: The job's name. Defaults to the workflow's.
  suite:
    description: The tests' suite, or @file for each file's own name.
  build:
    description: What tells runs of one commit apart. Defaults to the labels.
  commit:
    description: The commit that was tested, where it is not the workflow's.
  branch:
    description: That commit's branch. Without it, a tag's run is on no trend, unless the checkout shows its commit on the default branch.
  partial:
    description: Whether only a chosen subset of the tests ran.
    default: "false"
  labels:
    description: Labels such as rocm=7.1, one per line.
  allow-outage:
    description: Whether to warn, and not fail, when the server is down or busy. A fault of the server still fails.
    default: "false"

outputs:
  run-url:
    description: The run's page; empty after an allowed outage.
    value: ${{ steps.upload.outputs.run-url }}

runs:
  using: composite
  steps:
    - id: upload
      shell: bash
      env:
        ONPAR_URL: ${{ inputs.url }}
        ONPAR_PROJECT: ${{ inputs.project }}
        ONPAR_PLATFORM: ${{ inputs.platform }}
        ONPAR_TOKEN: ${{ inputs.token }}
        ONPAR_ALLOW_OUTAGE: ${{ inputs.allow-outage }}
        ONPAR_BINARY_URL: ${{ inputs.binary-url }}
        ONPAR_BINARY_SHA256: ${{ inputs.binary-sha256 }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_JOB: ${{ inputs.job }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_COMMIT: ${{ inputs.commit }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_PARTIAL: ${{ inputs.partial }}
        INPUT_LABELS: ${{ inputs.labels }}
      run: bash "$GITHUB_ACTION_PATH/upload.sh"

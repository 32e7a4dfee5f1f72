# Set ONPAR_TOKEN as a masked CI/CD variable. Unless the image has onpar, the job gets it from the server.
variables:
  ONPAR_URL: https://onpar.example.com
  ONPAR_PROJECT: torch

test:
  # The commit, branch, merge request, shard and attempt come from GitLab's variables.
  parallel: 2
  variables:
    ONPAR_PLATFORM: rocm/mi350
  # The upload is not in after_script, whose failure does not fail the job.
  script:
    - |
      if ! command -v onpar; then
        bin=$(mktemp -d)
        curl -fsS --retry 4 "$ONPAR_URL/client/$(uname -m).tar.gz" | tar -xz -C "$bin" onpar
        PATH=$bin:$PATH
      fi
      status=0
      ./run-tests --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --junit-xml reports/report.xml || status=$?
      onpar upload reports --allow-outage || exit
      exit "$status"

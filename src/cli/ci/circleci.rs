//! CircleCI.

use regex::regex;

use super::{Build, Detected, Environment, pull_request_in_ref, shard_from_zero};

impl Environment<'_> {
    pub(super) fn is_circleci(&self) -> bool {
        self.is_set("CIRCLECI")
    }

    /// Detects no attempt, since the only number is a job's, and would let one job outrank another.
    pub(super) fn circleci_build(&self) -> Build {
        Build::of(Detected {
            commit: self.var("CIRCLE_SHA1"),
            branch: self.var("CIRCLE_BRANCH"),
            tag: self.var("CIRCLE_TAG"),
            pull_request: self.circleci_pull_request(),
            job: self.var("CIRCLE_JOB"),
            job_url: self.var("CIRCLE_BUILD_URL"),
            shard: shard_from_zero(
                self.number("CIRCLE_NODE_INDEX"),
                self.number("CIRCLE_NODE_TOTAL"),
            ),
            ..Detected::default()
        })
    }

    fn circleci_pull_request(&self) -> Option<u64> {
        // Only a pull request from a fork has its number in a variable.
        if let Some(number) = self.number("CIRCLE_PR_NUMBER") {
            return Some(number);
        }
        match self.var("CIRCLE_PULL_REQUEST") {
            Some(url) => regex!(r"/(\d+)$").captures(&url)?[1].parse().ok(),
            None => pull_request_in_ref(&self.var("CIRCLE_BRANCH")?),
        }
    }
}

//! Questions to the `git` command.

use std::process::{Command, Stdio};

use time::OffsetDateTime;

/// A checkout. Every method returns None if git is missing, fails or does not know the answer.
pub(super) struct Git<'a> {
    pub folder: &'a str,
}

impl Git<'_> {
    /// Returns the full hash of the commit that a revision names.
    pub fn commit_hash(&self, revision: &str) -> Option<String> {
        // git would take it for an option.
        if revision.starts_with('-') {
            return None;
        }
        let commit = format!("{revision}^{{commit}}");
        self.run(&["rev-parse", "--verify", "--quiet", &commit])
    }

    pub fn current_branch(&self) -> Option<String> {
        let reference = self.run(&["symbolic-ref", "--quiet", "HEAD"])?;
        reference.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// Returns the checked-out branch, but only if the repository's branch has that commit.
    ///
    /// Some CI systems merge a pull request into a local branch that is named after its target.
    pub fn pushed_branch(&self) -> Option<String> {
        let branch = self.current_branch()?;
        let shared = self.merge_base_with_branch(&branch, "HEAD")?;
        (shared == self.commit_hash("HEAD")?).then_some(branch)
    }

    pub fn origin_url(&self) -> Option<String> {
        self.run(&["config", "--get", "remote.origin.url"])
    }

    /// Returns the newest commit that a revision shares with a branch of the repository.
    ///
    /// That is the branch at `origin`. A local one counts only in a repository without remotes.
    pub fn merge_base_with_branch(&self, branch: &str, revision: &str) -> Option<String> {
        let at_origin = format!("refs/remotes/origin/{branch}");
        if self.commit_hash(&at_origin).is_some() {
            return self.merge_base(&at_origin, revision);
        }
        if self.run(&["remote"]).is_some() {
            return None;
        }
        self.merge_base(&format!("refs/heads/{branch}"), revision)
    }

    /// Returns the newest commit that both revisions descend from.
    pub fn merge_base(&self, base: &str, revision: &str) -> Option<String> {
        let base = self.commit_hash(base)?;
        let commit = self.commit_hash(revision)?;
        self.run(&["merge-base", &base, &commit])
    }

    /// Returns the time at which a revision was committed.
    pub fn time_of(&self, revision: &str) -> Option<OffsetDateTime> {
        let commit = self.commit_hash(revision)?;
        let seconds = self.run(&[
            "log",
            "-1",
            "--no-show-signature",
            "--format=%ct",
            &commit,
            "--",
        ])?;
        OffsetDateTime::from_unix_timestamp(seconds.parse().ok()?).ok()
    }

    /// Returns a commit as git stores it: its header, a blank line, and its message.
    pub fn raw_commit(&self, hash: &str) -> Option<String> {
        self.run(&["cat-file", "commit", hash])
    }

    /// Runs git, and returns its trimmed output unless that is empty.
    fn run(&self, arguments: &[&str]) -> Option<String> {
        let output = Command::new("git")
            .current_dir(self.folder)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        if !output.status.success() {
            return None;
        }

        match str::from_utf8(&output.stdout).ok()?.trim() {
            "" => None,
            text => Some(text.to_owned()),
        }
    }
}

//! wgpu's tests, which nextest runs under names such as `[Executed] [Vulkan/Adapter/0] test`.
//!
//! A test that is unsupported, skipped or expected to fail exits with success, and only its name
//! says so. The brackets differ between platforms, so they are no part of the test's identity.

use regex::regex;

use super::{Cases, Result, Verdict};
use crate::formats::IndexMap;
use crate::parity::Status;

pub struct Name {
    /// What the harness does with the test, such as `Unsupported: Features`.
    plan: String,
    adapter: String,
    test: String,
}

impl Name {
    /// Returns None for the name of any other runner's test.
    #[inline]
    pub fn parse(name: &str) -> Option<Self> {
        if !name.starts_with('[') {
            return None;
        }
        let pattern =
            regex!(r"^\[((?:Executed|Skipped|Unsupported)[^\]]*)\] \[([^/\]]+/.*?/[0-9]+)\] (.+)$");
        let (_whole, [plan, adapter, test]) = pattern.captures(name)?.extract();
        Some(Self {
            plan: plan.to_owned(),
            adapter: adapter.to_owned(),
            test: test.to_owned(),
        })
    }

    /// Returns what a successful exit means for this test.
    fn status_on_success(&self) -> Status {
        if self.plan == "Executed" {
            Status::Passed
        } else if self.plan.starts_with("Executed") {
            Status::Xfailed
        } else {
            Status::Skipped
        }
    }
}

/// The tests of one report. Each runs once on every adapter of the machine.
#[derive(Default)]
pub struct Tests {
    /// The worst verdict of each test, by its parent and name.
    worst: IndexMap<(usize, String), Verdict>,
    first_adapter: Option<String>,
    has_several_adapters: bool,
}

impl Tests {
    pub fn add(&mut self, parent: usize, name: Name, mut verdict: Verdict) {
        let first_adapter = self
            .first_adapter
            .get_or_insert_with(|| name.adapter.clone());
        self.has_several_adapters |= *first_adapter != name.adapter;

        if verdict.status == Status::Passed && name.status_on_success() != Status::Passed {
            verdict.status = name.status_on_success();
            verdict.message = name.plan;
        }
        let worst = self.worst.entry((parent, name.test)).or_default();
        if verdict.status.severity() > worst.status.severity() {
            *worst = verdict;
        }
    }

    pub fn add_to(self, cases: &mut Cases) -> Result {
        if self.has_several_adapters {
            cases.warn(
                "it holds several adapters, and the worst result counts; \
                 choose one with nextest's filter, such as -E 'test([Vulkan/)'",
            );
        }
        for ((parent, name), verdict) in self.worst {
            cases.add(parent, &name, verdict)?;
        }
        Ok(())
    }
}

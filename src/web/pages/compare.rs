//! The pages that compare two runs: one for their tests, and one for their times.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

use super::comparison_head::{Head, view_of_neighbour};
use super::frame::{Frame, redirect, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::compare::timing::{SideTime, TestTime, Timing};
use crate::parity::{Matrix, Pairing, Platform, Status};
use crate::report::comparison::IncompleteRuns;
use crate::report::ledger::Analysis;
use crate::service::browse::test_list::{self, Show, Sort, TestFilter, TestList};
use crate::service::compare::choose::{self, PairQuery};
use crate::service::compare::timing;
use crate::service::history::cards::all_held_back;
use crate::service::{Error, Paging};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    frame: Frame,
    head: Head,
    /// None if the runs' results were pruned.
    found: Option<(Analysis, TestList)>,
    filter: TestFilter,
    rerun: Option<RerunText>,
}

/// A cell of the table of the baseline's statuses against the target's.
struct MatrixCell {
    tests: u32,
    /// The CSS class that colours it.
    class: &'static str,
    /// What a screen reader says for it.
    description: String,
    /// Lists the cell's tests.
    link: Link,
    is_chosen: bool,
}

/// A set of tests that the list can show, such as the gaps.
struct View {
    name: &'static str,
    tests: u32,
    link: Link,
    is_current: bool,
}

impl ComparePage {
    fn test_list(&self) -> Option<&TestList> {
        self.found.as_ref().map(|(_, list)| list)
    }

    /// Returns the counts that go with the list of tests, or the stored totals if there is none.
    fn matrix(&self) -> &Matrix {
        match self.test_list() {
            Some(list) => &list.matrix,
            None => &self.head.comparison.total.matrix,
        }
    }

    fn failing_gaps(&self) -> u32 {
        let matrix = &self.head.comparison.total.matrix;
        matrix.gaps_that_are(Status::Failed) + matrix.gaps_that_are(Status::Error)
    }

    /// Links to this page with no view, cell or reason chosen.
    fn without_cell_choice(&self) -> Link {
        self.frame
            .here
            .without("show on_baseline on_target group page")
    }

    fn cell(&self, &baseline: &Status, &target: &Status) -> MatrixCell {
        let tests = self.matrix().get(baseline, target);
        let class = match (baseline, target) {
            (Status::Passed, Status::Passed) => "both",
            (Status::Passed, _) => "gap",
            (_, Status::Passed) => "extra",
            _ => "",
        };
        let description = format!(
            "{} {baseline} on the baseline and {target} on the target",
            tests.with_commas()
        );
        let link = self
            .without_cell_choice()
            .and("on_baseline", baseline)
            .and("on_target", target);
        let is_chosen =
            self.filter.on_baseline == Some(baseline) && self.filter.on_target == Some(target);

        MatrixCell {
            tests,
            class,
            description,
            link,
            is_chosen,
        }
    }

    fn views(&self) -> [View; 4] {
        let matrix = self.matrix();
        let target_only = matrix.passed_only_on_target();
        let excluded = self.test_list().map_or(0, |list| list.excluded);
        [
            self.view(Show::Gaps, "Gaps", matrix.gaps()),
            self.view(Show::TargetOnly, "Pass only here", target_only),
            self.view(Show::Excluded, "Excluded", excluded),
            self.view(Show::All, "All tests", matrix.tests()),
        ]
    }

    fn view(&self, show: Show, name: &'static str, tests: u32) -> View {
        let query_value = match show {
            // The default needs no parameter.
            Show::Gaps => "",
            Show::TargetOnly => "target_only",
            Show::Excluded => "excluded",
            Show::All => "all",
        };
        let is_cell_chosen = self.filter.on_baseline.is_some() || self.filter.on_target.is_some();

        View {
            name,
            tests,
            link: self.without_cell_choice().and("show", query_value),
            is_current: !is_cell_chosen && self.filter.shown() == show,
        }
    }

    /// Returns the heading of another platform's column, without the backend if the target has
    /// the same one.
    fn column_name<'a>(&self, platform: &'a Platform) -> &'a str {
        let prefix = format!("{}/", self.head.pairing.target.platform.backend());
        let name = platform.as_str();
        name.strip_prefix(&prefix).unwrap_or(name)
    }

    /// Returns whether the list has a column for this platform.
    fn is_beside(&self, platform: &Platform) -> bool {
        let Some(list) = self.test_list() else {
            return false;
        };
        list.beside
            .iter()
            .any(|column| column.platform == *platform)
    }
}

/// Shows the tests of a comparison.
pub async fn tests(
    frame: Frame,
    Query(query): Query<PairQuery>,
    Query(filter): Query<TestFilter>,
    Query(rerun): Query<RerunChoice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    if query.platform.is_none() && query.target.is_none() {
        return choose_a_target(frame, &query).await;
    }
    if let Some(run) = choose::unpaired_run(&frame.project, &query) {
        return redirect(&frame.run_page(run));
    }

    let head = Head::new(&frame, &query).await?;
    let gaps = frame.gaps();
    let found = match test_list::test_list(&gaps, &head.pairing, filter.clone(), paging).await {
        Err(Error::Gone(_)) => None,
        list => {
            let analysis = gaps.analysis(&head.pairing).await?;
            Some((analysis, list?))
        }
    };
    let tests = test_list::tests(&gaps, &head.pairing, &filter);
    let rerun = rerun.text(tests).await?;

    render(&ComparePage {
        frame,
        head,
        found,
        filter,
        rerun,
    })
}

#[derive(Template)]
#[template(path = "nothing_to_compare.html")]
struct NothingToComparePage {
    frame: Frame,
    held_back: Vec<IncompleteRuns>,
}

/// Answers a request that names no target, if possible by redirecting to one.
async fn choose_a_target(frame: Frame, query: &PairQuery) -> Result<Response> {
    if query.baseline.is_some() {
        let baseline = frame.here.get("baseline");
        return redirect(&frame.page("/runs").and("baseline", baseline));
    }

    let held_back = all_held_back(&frame.history()).await?;
    let latest = frame.history().latest().await?;

    // The page shows a platform's newest run, so prefer a platform whose newest run is complete.
    let is_complete = |pairing: &&Pairing| {
        let platform = &pairing.target.platform;
        held_back.iter().all(|held| held.run.platform != *platform)
    };
    match latest.iter().find(is_complete).or(latest.first()) {
        Some(pairing) => redirect(&frame.here.with("platform", &pairing.target.platform)),
        None => render(&NothingToComparePage { frame, held_back }),
    }
}

#[derive(Template)]
#[template(path = "timing.html")]
struct TimingPage {
    frame: Frame,
    head: Head,
    timing: Arc<Timing>,
}

impl TimingPage {
    /// Returns the two lists of tests whose time changed, each with its heading.
    fn slower_and_faster(&self) -> [(&'static str, &[TestTime]); 2] {
        [
            ("Slower tests", &self.timing.slower),
            ("Faster tests", &self.timing.faster),
        ]
    }

    /// Returns the times of the baseline and of the target, each with its platform.
    fn sides(&self) -> [(&Platform, &SideTime); 2] {
        let pairing = &self.head.pairing;
        [
            (&pairing.baseline.platform, &self.timing.baseline),
            (&pairing.target.platform, &self.timing.target),
        ]
    }
}

/// Shows the times of a comparison.
pub async fn timing(frame: Frame, Query(query): Query<PairQuery>) -> Result<Response> {
    let head = Head::new(&frame, &query).await?;
    let timing = timing::timing(&frame.comparisons(), &head.pairing).await?;
    render(&TimingPage {
        frame,
        head,
        timing,
    })
}

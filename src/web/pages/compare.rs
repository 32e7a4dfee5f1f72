//! Two runs: their tests, their time, and why the number moved between two comparisons.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use itertools::Itertools;

use super::frame::{Frame, redirect, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime, key};
use crate::parity::compare::timing::{SideTime, TestTime, Timing};
use crate::parity::{Matrix, Pairing, Platform, Role, Run, Status, Timeline, stable_hash};
use crate::report::comparison::HeldBack;
use crate::report::ledger::Analysis;
use crate::report::movement::Movement;
use crate::report::{Comparison, RunRef, Score};
use crate::service::browse::test_list::{self, Show, Sort, TestFilter, TestList};
use crate::service::compare::choose::{self, PairQuery};
use crate::service::compare::timing;
use crate::service::history::cards::all_held_back;
use crate::service::history::movement::{self, MovementQuery};
use crate::service::{Error, Paging};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;

const PAIR_KEYS: &str = "platform series commit build branch baseline target seen";
const FILTER_KEYS: &str = "show on_baseline on_target config suite class q where group rerun reasons sort beside page per_page";

/// What the pages of one comparison share.
struct Head {
    pairing: Pairing,
    comparison: Comparison,
    /// This comparison, without any filter.
    link: Link,
    /// This view, pinned to its runs as they are now, and following its platform's latest.
    pinned: Link,
    live: Option<Link>,
    is_pinned: bool,
    /// Its runs have changed since the link was made.
    is_outdated: bool,
    has_previous: bool,
    neighbours: Vec<Pairing>,
}

impl Head {
    async fn new(f: &Frame, query: &PairQuery) -> Result<Self> {
        let pairing = f.comparisons().choose(query).await?;
        let unpaired = f.here.without(PAIR_KEYS);
        // Without both ids, a later upload can bring another run.
        let is_pinned = [&query.baseline, &query.target]
            .iter()
            .all(|name| name.as_ref().is_some_and(|it| it.id(&f.project).is_some()));
        let uploads = format!(
            "{:?}",
            [&pairing.baseline, &pairing.target].map(|run| &run.tags.uploads)
        );
        let seen = format!("{:06x}", stable_hash(uploads.as_bytes()) >> 40);
        let is_own = f.project.timeline.is_own(&pairing);
        let branch = f.project.timeline.home_branch(&pairing.target);
        let branch = if branch == f.project.settings.default_branch {
            ""
        } else {
            branch
        };
        let live = unpaired
            .clone()
            .and("platform", &pairing.target.platform)
            .and("series", &pairing.target.series)
            .and("branch", branch);
        let is_latest_view =
            query.target.is_none() && query.commit.is_none() && query.baseline.is_none();
        Ok(Self {
            comparison: f.comparisons().compare(&pairing).await?,
            link: f.here.without(FILTER_KEYS).onto(f.to("/compare")),
            has_previous: is_own
                && !pairing.has_pruned_side()
                && f.history()
                    .previous(&pairing.target)
                    .await?
                    .is_some_and(|before| !before.has_pruned_side()),
            neighbours: f.history().neighbours(&pairing).await?,
            live: (is_own && !is_latest_view).then_some(live),
            is_outdated: ![&seen, ""].contains(&f.here.get("seen")),
            pinned: unpaired
                .and("baseline", pairing.baseline.id)
                .and("target", pairing.target.id)
                .and("seen", seen),
            is_pinned,
            pairing,
        })
    }

    /// Why it is incomplete, and what to do about it.
    fn why_incomplete(&self, timeline: &Timeline) -> Vec<String> {
        let advice = [Role::Target, Role::Baseline]
            .map(|role| timeline.what_to_do(self.pairing.side(role), role));
        let advice = advice.into_iter().flatten().dedup().map(str::to_owned);
        self.comparison
            .incomplete_because
            .iter()
            .cloned()
            .chain(advice)
            .collect()
    }

    fn sides(&self) -> [(&'static str, &Run); 2] {
        [
            ("Target", &self.pairing.target),
            ("Baseline", &self.pairing.baseline),
        ]
    }

    fn is_of_one_platform(&self) -> bool {
        self.pairing.baseline.platform == self.pairing.target.platform
    }

    fn is_backwards(&self) -> bool {
        self.is_of_one_platform() && self.pairing.baseline.order() > self.pairing.target.order()
    }

    fn summary(&self) -> String {
        let incomplete = if self.comparison.complete {
            ""
        } else {
            "Incomplete. "
        };
        format!(
            "{incomplete}Parity {}. {}",
            self.comparison.total.figures.parity.pct(),
            crate::report::text::headline(&self.comparison.total)
        )
    }
}

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    f: Frame,
    head: Head,
    /// None where the results were pruned.
    found: Option<(Analysis, TestList)>,
    filter: TestFilter,
    rerun: Option<RerunText>,
}

impl ComparePage {
    fn matrix(&self) -> &Matrix {
        self.found
            .as_ref()
            .map_or(&self.head.comparison.total.matrix, |(_, list)| &list.matrix)
    }

    fn failing(&self) -> u32 {
        [Status::Failed, Status::Error]
            .map(|status| self.head.comparison.total.matrix.gaps_that_are(status))
            .iter()
            .sum()
    }

    /// This view with another choice of cells.
    fn choose(&self) -> Link {
        self.f.here.without("show on_baseline on_target group page")
    }

    fn is_chosen(&self, baseline: &Status, target: &Status) -> bool {
        (self.filter.on_baseline, self.filter.on_target) == (Some(*baseline), Some(*target))
    }

    fn cell(&self, baseline: &Status, target: &Status) -> (u32, &'static str) {
        let kind = match (baseline, target) {
            (Status::Passed, Status::Passed) => "both",
            (Status::Passed, _) => "gap",
            (_, Status::Passed) => "extra",
            _ => "",
        };
        (self.matrix().get(*baseline, *target), kind)
    }

    fn views(&self) -> Vec<(&'static str, &'static str, u32, bool)> {
        let matrix = self.matrix();
        let is_plain = self.filter.on_baseline.is_none() && self.filter.on_target.is_none();
        let views = [
            (Show::Gaps, "", "Gaps", matrix.gaps()),
            (
                Show::TargetOnly,
                "target_only",
                "Pass only here",
                matrix.passed_only_on_target(),
            ),
            (
                Show::Excluded,
                "excluded",
                "Excluded",
                self.found.as_ref().map_or(0, |(_, list)| list.excluded),
            ),
            (Show::All, "all", "All tests", matrix.tests()),
        ];
        views
            .map(|(show, key, name, tests)| {
                (key, name, tests, is_plain && self.filter.shown() == show)
            })
            .into()
    }

    /// Without the backend, where that is the target's.
    fn column_name<'a>(&self, platform: &'a Platform) -> &'a str {
        let within = platform
            .as_str()
            .strip_prefix(self.head.pairing.target.platform.backend());
        within
            .and_then(|rest| rest.strip_prefix('/'))
            .unwrap_or(platform.as_str())
    }

    fn is_beside(&self, platform: &Platform) -> bool {
        self.found
            .iter()
            .flat_map(|(_, list)| &list.beside)
            .any(|other| other.platform == *platform)
    }
}

#[derive(Template)]
#[template(path = "nothing_to_compare.html")]
struct NothingPage {
    f: Frame,
    held_back: Vec<HeldBack>,
}

pub async fn tests(
    f: Frame,
    Query(query): Query<PairQuery>,
    Query(filter): Query<TestFilter>,
    Query(rerun): Query<RerunChoice>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    if query.platform.is_none() && query.target.is_none() {
        let held_back = all_held_back(&f.history()).await?;
        // The page shows a platform's newest run, so one whose newest run counts comes first.
        let first = f
            .history()
            .latest()
            .await?
            .into_iter()
            .min_by_key(|pairing| {
                held_back
                    .iter()
                    .any(|held| held.run.platform == pairing.target.platform)
            });
        return match (first, &query.baseline) {
            (_, Some(_)) => redirect(&f.to("/runs").and("baseline", f.here.get("baseline"))),
            (Some(pairing), None) => redirect(&f.here.with("platform", &pairing.target.platform)),
            (None, None) => render(&NothingPage { held_back, f }),
        };
    }
    if let Some(run) = choose::unpaired_run(&f.project, &query) {
        return redirect(&f.item("/runs", run));
    }
    let head = Head::new(&f, &query).await?;
    let found = match test_list::test_list(&f.gaps(), &head.pairing, filter.clone(), paging).await {
        Err(Error::Gone(_)) => None,
        list => Some((f.gaps().analysis(&head.pairing).await?, list?)),
    };
    let rerun = rerun
        .text(test_list::tests(&f.gaps(), &head.pairing, &filter))
        .await?;
    render(&ComparePage {
        f,
        head,
        found,
        filter,
        rerun,
    })
}

#[derive(Template)]
#[template(path = "timing.html")]
struct TimingPage {
    f: Frame,
    head: Head,
    timing: Arc<Timing>,
}

impl TimingPage {
    fn lists(&self) -> [(&'static str, &[TestTime]); 2] {
        [
            ("Slower tests", &self.timing.slower),
            ("Faster tests", &self.timing.faster),
        ]
    }

    fn sides(&self) -> [(&Platform, &SideTime); 2] {
        [
            (&self.head.pairing.baseline.platform, &self.timing.baseline),
            (&self.head.pairing.target.platform, &self.timing.target),
        ]
    }
}

pub async fn timing(f: Frame, Query(query): Query<PairQuery>) -> Result<Response> {
    let head = Head::new(&f, &query).await?;
    render(&TimingPage {
        timing: timing::timing(&f.comparisons(), &head.pairing).await?,
        f,
        head,
    })
}

#[derive(Template)]
#[template(path = "movement.html")]
struct MovementPage {
    f: Frame,
    movement: Movement,
    /// The platform's recent runs, newest first, to choose others from.
    runs: Vec<Arc<Run>>,
}

impl MovementPage {
    /// Each with its name on the page and in the query.
    fn ends(&self) -> Vec<(&'static str, &'static str, &RunRef, &Score)> {
        let ends = [
            ("From", "from", &self.movement.before),
            ("To", "to", &self.movement.after),
        ];
        ends.into_iter()
            .filter_map(|(name, key, end)| {
                Some((name, key, end.target.stored.as_ref()?, &end.total))
            })
            .collect()
    }

    fn change(&self) -> Option<f64> {
        self.movement
            .after
            .total
            .figures
            .change_from(&self.movement.before.total.figures)
    }
}

pub async fn movement(
    f: Frame,
    Query(query): Query<MovementQuery>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    const CHOICES: usize = 120;
    let movement = movement::movement(&f.history(), &query, paging).await?;
    let ends: Vec<_> = [&movement.before, &movement.after]
        .iter()
        .filter_map(|end| end.target.stored.as_ref())
        .collect();
    let timeline = &f.project.timeline;
    let last = ends.last().and_then(|end| timeline.run(end.run));
    let all = last.map_or(&[][..], |run| timeline.runs_of(&run.platform));
    let is_in_series = |run: &Run| last.is_some_and(|last| last.series == run.series);
    let is_end = |run: &Run| ends.iter().any(|end| end.run == run.id);
    let usable = all
        .iter()
        .rev()
        .filter(|run| !run.pruned && is_in_series(run) || is_end(run));
    let runs = usable
        .enumerate()
        .filter(|(rank, run)| *rank < CHOICES || is_end(run))
        .map(|(_, run)| run.clone())
        .collect();
    render(&MovementPage { f, movement, runs })
}

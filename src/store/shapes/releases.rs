//! The stored shape of a release, and of everything in it.

use std::collections::{BTreeMap, BTreeSet};

use time::{Date, OffsetDateTime};

use crate::parity::compare::across_rules::LikeForLike;
use crate::parity::compare::drift::Drift;
use crate::parity::compare::movement::Change;
use crate::parity::history::gap_ages::Since;
use crate::parity::ledger::message_pattern::Source;
use crate::parity::ledger::tickets::Ticket;
use crate::parity::support::changes::SupportChange;
use crate::parity::support::patterns::Pattern;
use crate::parity::{Counts, Matrix, Platform, ReasonGroup, RunId, Stamp, Status, TestName, Why};
use crate::report::comparison::Figures;
use crate::report::ledger::Exclusion;
use crate::report::releases::{
    ChangeCount, FrozenGap, FrozenRelease, Headline, Progress, Release, ReleaseHead,
    ReleasedPlatform, ReleasedSeries, Superseded,
};
use crate::report::{Comparison, RunRef, Score, Side};

shapes! {
    struct StoredHead for ReleaseHead {
        commit: String,
        #[serde(with = "time::serde::rfc3339")]
        time: OffsetDateTime,
        created: Stamp,
        scores: BTreeMap<Platform, Headline>,
        branch: Option<String>,
        #[serde(default)]
        runs: Vec<RunId>,
    }

    struct StoredHeadline for Headline {
        parity: Option<f64>,
        excluded: u32,
        series: Option<String>,
    }

    struct StoredSuperseded for Superseded {
        successor: Option<String>,
        #[serde(flatten)]
        stamp: Stamp,
    }

    struct StoredDocument for FrozenRelease {
        release: Release,
        gaps: BTreeMap<Platform, Vec<FrozenGap>>,
        #[serde(default)]
        series_gaps: BTreeMap<Platform, BTreeMap<String, Vec<FrozenGap>>>,
    }

    struct StoredRelease for Release {
        project: String,
        name: String,
        commit: String,
        created: Stamp,
        previous: Option<String>,
        rules_text: String,
        rules_version: i32,
        comparisons: BTreeMap<Platform, Comparison>,
        platforms: BTreeMap<Platform, ReleasedPlatform>,
        without_a_run: Vec<Platform>,
        acceptances: Vec<String>,
        #[serde(default)]
        series: BTreeMap<Platform, BTreeMap<String, ReleasedSeries>>,
        #[serde(default)]
        series_left_out: Vec<String>,
    }

    struct StoredSeries for ReleasedSeries {
        comparison: Comparison,
        released: ReleasedPlatform,
    }

    struct StoredComparison for Comparison {
        complete: bool,
        incomplete_because: Vec<String>,
        aligned: bool,
        warnings: Vec<String>,
        baseline: Side,
        target: Side,
        total: Score,
        #[serde(default)]
        drift: Option<Drift>,
        configs: BTreeMap<String, Score>,
        not_compared: Vec<String>,
    }

    struct StoredDrift for Drift {
        parity_on_shared_tests: f64,
        passed_on_baseline: u32,
        only_on_baseline: u32,
        only_on_target: u32,
        likely_cause: String,
    }

    struct StoredSide for Side {
        #[serde(flatten)]
        stored: Option<RunRef>,
        counts: Counts,
        complete: bool,
        incomplete_because: Vec<String>,
        seconds: f64,
        wall_seconds: Option<f64>,
    }
    not_stored { label }

    struct StoredRun for RunRef {
        run: RunId,
        platform: Platform,
        commit: String,
        build: String,
        #[serde(with = "time::serde::rfc3339")]
        time: OffsetDateTime,
        labels: BTreeMap<String, String>,
        partial: bool,
    }

    struct StoredScore for Score {
        #[serde(flatten)]
        figures: Figures,
        excluded: u32,
        without_exclusions: Figures,
        matrix: Matrix,
    }

    struct StoredFigures for Figures {
        parity: Option<f64>,
        disagree: Option<f64>,
        gaps: u32,
        passed_on_both: u32,
        passed_on_baseline: u32,
    }

    struct StoredPlatform for ReleasedPlatform {
        reasons: Vec<ReasonGroup>,
        exclusions: Vec<Exclusion>,
        since_previous: Option<Progress>,
        series: Option<String>,
        #[serde(default)]
        marks: Vec<String>,
        #[serde(default)]
        patterns: Vec<Pattern>,
        #[serde(default)]
        support_changes: Vec<SupportChange>,
    }

    struct StoredPattern for Pattern {
        r#where: String,
        gaps: u32,
        passed_on_baseline: u32,
        new_gaps: u32,
    }

    struct StoredSupportChange for SupportChange {
        key: String,
        supported: bool,
        values: Vec<String>,
        total: usize,
    }

    struct StoredGroup for ReasonGroup {
        #[serde(flatten)]
        why: Why,
        explained: bool,
        gaps: u32,
        parity_cost: Option<f64>,
        statuses: BTreeSet<Status>,
    }

    struct StoredWhy for Why {
        group: String,
        source: Source,
        place: Option<String>,
        reason: String,
        category: Option<String>,
        owner: Option<String>,
        tickets: Vec<Ticket>,
        expires: Option<Date>,
        listed_since: Option<Date>,
    }
    not_stored { pattern }

    struct StoredTicket for Ticket {
        id: String,
        url: Option<String>,
    }

    struct StoredExclusion for Exclusion {
        #[serde(flatten)]
        why: Why,
        selects: String,
        tests: u32,
    }

    struct StoredProgress for Progress {
        before: Score,
        after: Score,
        changes: Vec<ChangeCount>,
        fixed: Vec<TestName>,
        regressed: Option<Vec<TestName>>,
        like_for_like: Option<LikeForLike>,
    }

    struct StoredLikeForLike for LikeForLike {
        tests: u32,
        passed_before: u32,
        passed_after: u32,
    }

    struct StoredChange for ChangeCount {
        change: Change,
        tests: usize,
        gaps: i64,
    }

    struct StoredTest for TestName {
        config: String,
        suite: String,
        class: String,
        name: String,
    }

    struct StoredGap for FrozenGap {
        #[serde(flatten)]
        test: TestName,
        status: Status,
        message: String,
        group: String,
        since: Option<Since>,
    }

    struct StoredSince for Since {
        run: RunId,
        commit: String,
        #[serde(with = "time::serde::rfc3339")]
        time: OffsetDateTime,
        from_the_start: bool,
    }
}

//! A project at one revision. Everything else is derived from this and from rows that never change.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;
use time::{Date, OffsetDateTime};
use tokio::sync::OnceCell;

use super::cache::{CacheVersion, ProjectCache, ReasonsKey, RunKey};
use super::{Error, Result};
use crate::clock::Clock;
use crate::parity::compare::key::PairKey;
use crate::parity::display::first_few;
use crate::parity::history::flakiness::RECENT_RUNS;
use crate::parity::history::trend_line::TrendLine;
use crate::parity::ledger::annotations::Annotations;
use crate::parity::query::{Facts, Language, TestQuery};
use crate::parity::{
    Pairing, Platform, Reason, RenamedCatalog, Rules, Run, RunId, ScoringRules, Series, Timeline,
    Why,
};
use crate::report::admin::{PlatformInfo, ProjectId, Settings};
use crate::report::releases::ReleaseSummary;
use crate::store::projects::ProjectRow;
use crate::store::rules::RulesRow;
use crate::store::{self, Connection};

/// The work of scoring a small project, and that of any run, counted in tests.
const SMALL: u64 = 600_000;
const WORK_OF_A_RUN: u64 = 5000;

/// A platform, a series and a branch.
pub(super) type LineKey = (Platform, Series, String);

pub struct ProjectState {
    pub id: ProjectId,
    pub name: String,
    pub settings: Settings,
    pub today: Date,
    pub platforms: Vec<PlatformInfo>,
    pub timeline: Timeline,
    pub rules_file: Option<RulesRow>,
    pub annotations: Arc<Annotations>,
    /// Oldest first.
    pub releases: Vec<ReleaseSummary>,
    /// All its history can be scored within a request.
    pub(super) is_small: bool,
    pub(super) revision: i64,
    /// The size of the catalog.
    pub(super) tests: usize,
    pub(super) renames_key: Arc<str>,
    pub(super) cache: Arc<ProjectCache>,
    pub(super) catalog: OnceCell<Arc<RenamedCatalog>>,
    pub(super) trend_lines: Mutex<HashMap<LineKey, Arc<TrendLine>>>,
    /// By baseline and target.
    scoring_rules: Mutex<HashMap<[Platform; 2], Arc<ScoringRules>>>,
    lines: OnceLock<Vec<(Platform, Option<String>)>>,
    ledger_revision: i64,
    clock: Clock,
}

impl ProjectState {
    /// Reads only the runs that changed since `older`.
    pub(super) async fn load(
        db: &mut Connection,
        name: &str,
        older: Option<&Self>,
        clock: &Clock,
    ) -> Result<Self> {
        let row = store::projects::find(db, Some(name)).await?.pop();
        let ProjectRow {
            id,
            name,
            settings,
            revision,
            ledger_revision,
            tests,
        } = row.ok_or_else(|| Error::internal("a project vanished"))?;
        let platforms = store::projects::platforms(db, id).await?;
        let cache = older
            .map(|older| Arc::clone(&older.cache))
            .unwrap_or_default();
        // Runs hold their platform's name, so after a rename all are read again.
        let is_current = |was: &PlatformInfo| {
            platforms
                .iter()
                .any(|is| (is.id, &is.platform) == (was.id, &was.platform))
        };
        let older = older.filter(|older| older.platforms.iter().all(is_current));
        let changed =
            store::runs::changed_since(db, id, older.map_or(0, |older| older.revision)).await?;

        let rules_file = store::rules::latest(db, id).await?;
        let rules = match (older, &rules_file) {
            (Some(older), file)
                if older.rules_version() == file.as_ref().map_or(0, |file| file.version) =>
            {
                Arc::clone(&older.timeline.rules)
            }
            (_, Some(file)) => Arc::new(Rules::parse(&file.text).map_err(Error::internal)?),
            (_, None) => Arc::default(),
        };
        let annotations = match older.filter(|older| older.ledger_revision == ledger_revision) {
            Some(older) => Arc::clone(&older.annotations),
            None => {
                let notes = store::annotations::notes(db, id).await?;
                Arc::new(Annotations::new(
                    notes,
                    store::annotations::lists(db, id).await?,
                ))
            }
        };
        let names = platforms.iter().map(|row| row.platform.clone()).collect();
        let Settings {
            baselines,
            default_branch,
            ..
        } = settings.clone();
        let earlier = older.map(|older| &older.timeline);
        let timeline = Timeline::new(earlier, changed, names, baselines, default_branch, rules);
        let work = timeline
            .all_runs()
            .map(|run| u64::from(run.summary.counts().tests()) + WORK_OF_A_RUN);
        Ok(Self {
            is_small: work.take((SMALL / WORK_OF_A_RUN) as usize + 1).sum::<u64>() <= SMALL,
            renames_key: timeline.rules.renames_key().into(),
            timeline,
            releases: store::releases::list(db, id).await?,
            id,
            name,
            settings,
            today: clock.now().date(),
            platforms,
            rules_file,
            annotations,
            revision,
            tests: tests as usize,
            cache,
            catalog: OnceCell::new(),
            trend_lines: Mutex::default(),
            scoring_rules: Mutex::default(),
            lines: OnceLock::new(),
            ledger_revision,
            clock: clock.clone(),
        })
    }

    pub fn now(&self) -> OffsetDateTime {
        self.clock.now()
    }

    pub fn rules(&self) -> &Rules {
        &self.timeline.rules
    }

    /// 0 before the first.
    pub fn rules_version(&self) -> i32 {
        self.rules_file.as_ref().map_or(0, |file| file.version)
    }

    pub fn rules_text(&self) -> &str {
        self.rules_file.as_ref().map_or("", |file| &file.text)
    }

    /// The platform that has or had this name.
    pub fn platform(&self, name: &Platform) -> Result<Platform> {
        self.platforms
            .iter()
            .find(|row| row.is_or_was(name))
            .map(|row| row.platform.clone())
            .ok_or_else(|| {
                let known = first_few(self.platforms.iter().map(|row| &row.platform), 20);
                let known = if known.is_empty() {
                    "nothing has been uploaded yet".into()
                } else {
                    format!("there are {known}")
                };
                Error::NotFound(format!("{} has no platform {name}; {known}", self.name))
            })
    }

    /// The platform's series that a user named.
    pub fn series(&self, platform: &Platform, name: &str) -> Result<Series> {
        let all = || self.timeline.all_series(platform);
        all()
            .find(|series| series.is_named(name))
            .cloned()
            .ok_or_else(|| {
                let known = first_few(all().filter_map(Series::name), 20);
                let known = if known.is_empty() {
                    "it is not split".into()
                } else {
                    format!("there are {known}")
                };
                Error::NotFound(format!("{platform} has no series {name}; {known}"))
            })
    }

    /// The named series, else those that still run on the branch.
    pub fn chosen_series(
        &self,
        platform: &Platform,
        name: Option<&str>,
        branch: &str,
    ) -> Result<Vec<Series>> {
        match name {
            Some(name) => Ok(vec![self.series(platform, name)?]),
            None => Ok(self.timeline.running_series(platform, branch)),
        }
    }

    /// A warning if every run is on another branch than the one that pages show.
    pub fn default_branch_warning(&self) -> Option<String> {
        let default = &self.settings.default_branch;
        if self
            .timeline
            .all_runs()
            .any(|run| run.tags.branches.contains(default))
        {
            return None;
        }
        let on_a_branch = self
            .timeline
            .all_runs()
            .filter(|run| !run.is_pull_request() && !run.is_void());
        let newest = on_a_branch
            .max_by_key(|run| run.order())?
            .tags
            .branches
            .first()?;
        Some(format!(
            "no run is on the project's default branch, {default}, which the overview and the ledger show; \
             `onpar project set --default-branch {newest}` changes it"
        ))
    }

    /// The platforms that are not retired and have a run, by name.
    pub fn active_platforms(&self) -> Vec<Platform> {
        let active = self
            .platforms
            .iter()
            .filter(|row| !row.retired)
            .map(|row| &row.platform);
        active
            .filter(|platform| !self.timeline.runs_of(platform).is_empty())
            .cloned()
            .sorted()
            .collect()
    }

    /// False for a platform that is the baseline today.
    pub fn is_target(&self, platform: &Platform) -> bool {
        self.timeline.baseline_for(platform, self.now()).is_some()
    }

    /// The active platforms that are compared with a baseline.
    pub fn targets(&self) -> Vec<Platform> {
        self.active_platforms()
            .into_iter()
            .filter(|platform| self.is_target(platform))
            .collect()
    }

    /// The targets' series that still run. Each platform's first comes before the others.
    pub fn lines(&self) -> &[(Platform, Option<String>)] {
        self.lines.get_or_init(|| {
            let lines = self.targets().into_iter().flat_map(|target| {
                let all = self.timeline.series_of(&target).into_iter().enumerate();
                all.map(move |(rank, series)| (rank > 0, target.clone(), series.name()))
            });
            lines
                .sorted()
                .map(|(_, target, series)| (target, series))
                .collect()
        })
    }

    /// The active platforms, baselines first.
    pub fn columns(&self) -> Vec<Platform> {
        self.active_platforms()
            .into_iter()
            .sorted_by_key(|platform| self.is_target(platform))
            .collect()
    }

    pub fn run(&self, id: RunId) -> Result<&Arc<Run>> {
        self.timeline
            .run(id)
            .ok_or_else(|| Error::NotFound(format!("{} has no run {id}", self.name)))
    }

    /// Reads a query under today's rules. No text is a query that holds for every test.
    pub fn query(&self, text: Option<&str>, facts: Facts) -> Result<TestQuery> {
        let Some(text) = text else {
            return Ok(TestQuery::All(Vec::new()));
        };
        Ok(Language {
            rules: self.rules(),
            platforms: &self.active_platforms(),
            facts,
        }
        .parse(text)?)
    }

    /// The latest run of each series that a page shows: a complete one, if one is recent.
    pub(super) fn shown_runs(&self, platform: &Platform) -> Vec<Arc<Run>> {
        let timeline = &self.timeline;
        let latest = |series: Series| {
            let recent = self.recent_runs(platform, &series, &timeline.default_branch);
            recent
                .iter()
                .rfind(|run| timeline.is_complete(run, timeline.role(run)))
                .or(recent.last())
                .cloned()
        };
        self.shown_series(platform, &timeline.default_branch)
            .into_iter()
            .filter_map(latest)
            .collect()
    }

    /// Those of rules and notes whose last day is in this span, the soonest first.
    pub(super) fn expiring(&self, first: Date, last: Date) -> Vec<(&Reason, Why)> {
        let Rules {
            known, excludes, ..
        } = self.rules();
        let is_due = |reason: &Reason| {
            reason
                .expires
                .is_some_and(|day| (first..=last).contains(&day))
        };
        let rules = known
            .iter()
            .chain(excludes)
            .filter(|rule| is_due(&rule.reason));
        let notes = self
            .annotations
            .in_force()
            .filter(|note| is_due(&note.body.reason));
        let rules = rules.map(|rule| (&rule.reason, Why::of_rule(rule, self.rules())));
        let all =
            rules.chain(notes.map(|note| (&note.body.reason, Why::of_note(note, self.rules()))));
        all.unique_by(|(_, why)| why.group.clone())
            .sorted_by_key(|(reason, _)| reason.expires)
            .collect()
    }

    pub fn branch_or_default<'a>(&'a self, branch: Option<&'a str>) -> &'a str {
        branch.unwrap_or(&self.settings.default_branch)
    }

    /// The default branch first.
    pub fn branches(&self) -> Vec<String> {
        let others = self
            .timeline
            .all_runs()
            .filter(|run| !run.is_pull_request())
            .flat_map(|run| &run.tags.branches);
        std::iter::once(&self.settings.default_branch)
            .chain(others.unique().sorted())
            .unique()
            .cloned()
            .collect()
    }

    /// Oldest first. If the series has no run on the branch, its runs on any branch.
    pub(super) fn recent_runs(
        &self,
        platform: &Platform,
        series: &Series,
        branch: &str,
    ) -> Vec<Arc<Run>> {
        let kept = || {
            self.timeline
                .runs_of_series(platform, series)
                .iter()
                .rev()
                .filter(|run| !run.pruned)
        };
        let mut runs: Vec<_> = kept()
            .filter(|run| run.is_on(branch))
            .take(RECENT_RUNS)
            .cloned()
            .collect();
        if runs.is_empty() {
            runs.extend(kept().take(RECENT_RUNS).cloned());
        }
        runs.reverse();
        runs
    }

    /// The series whose recent runs a page shows: those that run on the branch, else that of the newest run anywhere.
    pub(super) fn shown_series(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        match self.timeline.runs_on(platform, branch).next() {
            Some(_) => self.timeline.running_series(platform, branch),
            None => self
                .timeline
                .runs_of(platform)
                .last()
                .map(|run| run.series.clone())
                .into_iter()
                .collect(),
        }
    }

    pub fn release_summary(&self, name: &str) -> Result<&ReleaseSummary> {
        self.releases
            .iter()
            .find(|row| row.name == name)
            .ok_or_else(|| {
                let known = first_few(self.releases.iter().rev().map(|row| &row.name), 10);
                let known = if known.is_empty() {
                    "it has none yet".into()
                } else {
                    format!("there are {known}")
                };
                Error::NotFound(format!("{} has no release `{name}`; {known}", self.name))
            })
    }

    pub(super) fn scoring_rules(
        &self,
        Pairing { baseline, target }: &Pairing,
    ) -> Arc<ScoringRules> {
        let make = || {
            Arc::new(ScoringRules::new(
                self.rules(),
                Some(&baseline.platform),
                Some(&target.platform),
                self.today,
            ))
        };
        let key = [baseline, target].map(|run| run.platform.clone());
        Arc::clone(self.scoring_rules.lock().entry(key).or_insert_with(make))
    }

    pub(super) fn run_key(&self, run: &Run) -> RunKey {
        RunKey {
            uploads: run.tags.uploads.clone(),
            renames: Arc::clone(&self.renames_key),
        }
    }

    pub(super) fn pair_key(&self, pairing: &Pairing) -> PairKey {
        let tags = [&pairing.baseline.tags, &pairing.target.tags];
        let rules = self.scoring_rules(pairing);
        PairKey::new(
            &rules.key,
            tags.map(|tags| &tags.uploads[..]),
            tags.map(|tags| tags.partial),
        )
    }

    pub(super) fn reasons_key(&self, pairing: &Pairing) -> ReasonsKey {
        ReasonsKey {
            pair: self.pair_key(pairing),
            platform: pairing.target.platform.clone(),
            rules_version: self.rules_version(),
            ledger_revision: self.ledger_revision,
            tests: (!self.renames_key.is_empty() && !self.annotations.lists.is_empty())
                .then_some(self.tests),
            today: self.today,
        }
    }

    pub(super) fn cache_version(&self) -> CacheVersion {
        CacheVersion {
            revision: self.revision,
            today: self.today,
        }
    }
}

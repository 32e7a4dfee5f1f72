//! A project at one revision.
//!
//! Everything else is derived from this, and from rows that never change.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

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
use crate::parity::query::{Facts, Language, TestQuery, Unknown, platforms_matching};
use crate::parity::{
    Pairing, Platform, ProjectId, Reason, RenamedCatalog, Rules, Run, RunId, ScoringRules, Series,
    Timeline, Why,
};
use crate::report::admin::{PlatformInfo, Settings};
use crate::report::releases::ReleaseSummary;
use crate::store::projects::ProjectRow;
use crate::store::rules::RulesRow;
use crate::store::{self, Connection};

/// How many of the names that do exist an error lists.
const NAMES_LISTED: usize = 20;
const RELEASES_LISTED: usize = 10;

/// Names a trend line.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    pub platform: Platform,
    pub series: Series,
    pub branch: String,
}

/// A trend line as it was last built. It may have pending points.
pub(super) struct BuiltLine {
    pub line: Arc<TrendLine>,
    pub built_at: Instant,
}

#[derive(PartialEq, Eq, Hash)]
struct PlatformPair {
    baseline: Platform,
    target: Platform,
}

/// A project's settings, runs, rules, notes and releases, at one revision and on one day.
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
    /// Rises with every write.
    pub(super) revision: i64,
    /// Rises with every change to notes or skip lists.
    ledger_revision: i64,
    /// The size of the catalog.
    pub(super) tests: usize,
    pub(super) renames_key: Arc<str>,
    /// Shared with the project's earlier and later states.
    pub(super) cache: Arc<ProjectCache>,
    /// True if its rules are only proposed. Nothing derived from such a state may be stored.
    pub(super) is_proposal: bool,
    clock: Clock,

    // The rest is derived when it is first needed, and goes with this state.
    pub(super) catalog: OnceCell<Arc<RenamedCatalog>>,
    pub(super) trend_lines: Mutex<HashMap<LineKey, BuiltLine>>,
    scoring_rules: Mutex<HashMap<PlatformPair, Arc<ScoringRules>>>,
    lines: OnceLock<Vec<(Platform, Option<String>)>>,
}

/// Loading.
impl ProjectState {
    /// Reads the project, and takes from `older` whatever has not changed since.
    pub(super) async fn load(
        db: &mut Connection,
        name: &str,
        older: Option<&Self>,
        clock: &Clock,
    ) -> Result<Self> {
        let Some(row) = store::projects::find(db, Some(name)).await?.pop() else {
            return Err(Error::internal("a project vanished"));
        };
        let platforms = store::projects::platforms(db, row.id).await?;
        let cache = match older {
            Some(older) => Arc::clone(&older.cache),
            None => Arc::default(),
        };
        // Runs hold their platform's name, so after a rename everything is read again.
        let older = older.filter(|older| older.has_same_platform_names(&platforms));

        let known_revision = older.map_or(0, |older| older.revision);
        let changed_runs = store::runs::changed_since(db, row.id, known_revision).await?;
        let rules_file = store::rules::latest(db, row.id).await?;
        let timeline = Timeline::new(
            older.map(|older| &older.timeline),
            changed_runs,
            platforms.iter().map(|info| info.platform.clone()).collect(),
            row.settings.baselines.clone(),
            row.settings.default_branch.clone(),
            parse_rules(rules_file.as_ref(), older)?,
        );

        Ok(Self {
            annotations: load_annotations(db, &row, older).await?,
            releases: store::releases::list(db, row.id).await?,
            id: row.id,
            name: row.name,
            settings: row.settings,
            today: clock.now().date(),
            platforms,
            renames_key: timeline.rules.renames_key().into(),
            timeline,
            rules_file,
            revision: row.revision,
            ledger_revision: row.ledger_revision,
            tests: row.tests as usize,
            cache,
            is_proposal: false,
            clock: clock.clone(),
            catalog: OnceCell::new(),
            trend_lines: Mutex::default(),
            scoring_rules: Mutex::default(),
            lines: OnceLock::new(),
        })
    }

    /// Returns a copy of this state under other rules.
    ///
    /// The rules have no version, so the copy must not be asked for the reasons of gaps, whose
    /// cache keys name one. Scores are safe, since their keys name the rules' content.
    pub(super) fn with_proposed_rules(&self, rules: Arc<Rules>) -> Self {
        // A cache of its own keeps the proposal from displacing today's renames.
        let cache = ProjectCache {
            catalog: Mutex::new(self.cache.catalog.lock().clone()),
            renamed_catalog: Mutex::new(self.cache.renamed_catalog.lock().clone()),
            ..ProjectCache::default()
        };
        Self {
            id: self.id,
            name: self.name.clone(),
            settings: self.settings.clone(),
            today: self.today,
            platforms: self.platforms.clone(),
            renames_key: rules.renames_key().into(),
            timeline: self.timeline.with_rules(rules),
            rules_file: None,
            annotations: Arc::clone(&self.annotations),
            releases: self.releases.clone(),
            revision: self.revision,
            ledger_revision: self.ledger_revision,
            tests: self.tests,
            cache: Arc::new(cache),
            is_proposal: true,
            clock: self.clock.clone(),
            catalog: OnceCell::new(),
            trend_lines: Mutex::default(),
            scoring_rules: Mutex::default(),
            lines: OnceLock::new(),
        }
    }

    /// Returns true if each platform of this state is in `current`, under the same name.
    fn has_same_platform_names(&self, current: &[PlatformInfo]) -> bool {
        self.platforms.iter().all(|old| {
            current
                .iter()
                .any(|new| new.id == old.id && new.platform == old.platform)
        })
    }
}

/// Parses the rules file, unless `older` has the same version.
fn parse_rules(file: Option<&RulesRow>, older: Option<&ProjectState>) -> Result<Arc<Rules>> {
    let version = file.map_or(0, |file| file.version);
    if let Some(older) = older
        && older.rules_version() == version
    {
        return Ok(Arc::clone(&older.timeline.rules));
    }

    let Some(file) = file else {
        return Ok(Arc::default());
    };
    let rules = Rules::parse(&file.text).map_err(Error::internal)?;
    Ok(Arc::new(rules))
}

/// Reads the notes and the skip lists, unless `older` has the same ones.
async fn load_annotations(
    db: &mut Connection,
    project: &ProjectRow,
    older: Option<&ProjectState>,
) -> Result<Arc<Annotations>> {
    if let Some(older) = older
        && older.ledger_revision == project.ledger_revision
    {
        return Ok(Arc::clone(&older.annotations));
    }

    let notes = store::annotations::notes(db, project.id).await?;
    let lists = store::annotations::lists(db, project.id).await?;
    Ok(Arc::new(Annotations::new(notes, lists)))
}

/// Settings and rules.
impl ProjectState {
    pub fn now(&self) -> OffsetDateTime {
        self.clock.now()
    }

    pub fn rules(&self) -> &Rules {
        &self.timeline.rules
    }

    /// Returns 0 if the project has never had rules.
    pub fn rules_version(&self) -> i32 {
        self.rules_file.as_ref().map_or(0, |file| file.version)
    }

    pub fn rules_text(&self) -> &str {
        self.rules_file.as_ref().map_or("", |file| &file.text)
    }

    /// Parses a query under today's rules. Without a text, the query holds for every test.
    pub fn query(&self, text: Option<&str>, facts: Facts) -> Result<TestQuery> {
        let Some(text) = text else {
            return Ok(TestQuery::All(Vec::new()));
        };
        let language = Language {
            rules: self.rules(),
            platforms: &self.active_platforms(),
            facts,
        };
        Ok(language.parse(text)?)
    }

    /// Returns the reasons of rules and notes that expire within these days, the soonest first.
    pub(super) fn expiring(&self, first: Date, last: Date) -> Vec<(&Reason, Why)> {
        let rules = self.rules();
        let days = first..=last;
        let is_due = |reason: &Reason| reason.expires.is_some_and(|day| days.contains(&day));

        let mut expiring = Vec::new();
        for rule in rules.known.iter().chain(&rules.excludes) {
            if is_due(&rule.reason) {
                expiring.push((&rule.reason, Why::of_rule(rule, rules)));
            }
        }
        for note in self.annotations.in_force() {
            if is_due(&note.body.reason) {
                expiring.push((&note.body.reason, Why::of_note(note, rules)));
            }
        }

        expiring
            .into_iter()
            .unique_by(|(_, why)| why.group.clone())
            .sorted_by_key(|(reason, _)| reason.expires)
            .collect()
    }

    /// Returns the part of today's rules that decides the scores of these two runs' platforms.
    pub(super) fn scoring_rules(&self, pairing: &Pairing) -> Arc<ScoringRules> {
        let baseline = &pairing.baseline.platform;
        let target = &pairing.target.platform;
        let key = PlatformPair {
            baseline: baseline.clone(),
            target: target.clone(),
        };

        let mut known = self.scoring_rules.lock();
        let rules = known.entry(key).or_insert_with(|| {
            let rules = ScoringRules::new(self.rules(), Some(baseline), Some(target), self.today);
            Arc::new(rules)
        });
        Arc::clone(rules)
    }
}

/// Finding what a user named.
impl ProjectState {
    /// Returns the platform that has or had this name.
    pub fn platform(&self, name: &Platform) -> Result<Platform> {
        if let Some(info) = self.platforms.iter().find(|info| info.is_or_was(name)) {
            return Ok(info.platform.clone());
        }
        let names = self.platforms.iter().map(|info| &info.platform);
        let hint = what_exists(names, NAMES_LISTED, "nothing has been uploaded yet");
        let message = format!("{} has no platform {name}; {hint}", self.name);
        Err(Error::NotFound(message))
    }

    /// Returns the platforms with runs that a name, a backend or a glob matches, as in a query. It
    /// may match a platform by a name that it had before.
    pub fn platforms_named(&self, pattern: &str) -> std::result::Result<Vec<Platform>, Unknown> {
        let mut all_names = Vec::new();
        for info in &self.platforms {
            if !self.timeline.runs_of(&info.platform).is_empty() {
                all_names.push(info.platform.clone());
                all_names.extend(
                    info.former_names
                        .iter()
                        .filter_map(|name| name.parse().ok()),
                );
            }
        }

        let matching_names = platforms_matching(pattern, &all_names);
        if matching_names.is_empty() {
            return Err(Unknown::platform(pattern, &self.active_platforms()));
        }
        let platforms = matching_names
            .iter()
            .filter_map(|name| self.platform(name).ok());
        Ok(platforms.sorted().dedup().collect())
    }

    /// Returns the platform's series with this name.
    pub fn series(&self, platform: &Platform, name: &str) -> Result<Series> {
        let all_series = || self.timeline.all_series(platform);
        if let Some(series) = all_series().find(|series| series.is_named(name)) {
            return Ok(series.clone());
        }
        let names = all_series().filter_map(Series::name);
        let hint = what_exists(names, NAMES_LISTED, "it is not split");
        let message = format!("{platform} has no series {name}; {hint}");
        Err(Error::NotFound(message))
    }

    /// Returns the named series, or else those that still run on the branch.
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

    pub fn run(&self, id: RunId) -> Result<&Arc<Run>> {
        self.timeline
            .run(id)
            .ok_or_else(|| Error::NotFound(format!("{} has no run {id}", self.name)))
    }

    pub fn release_summary(&self, name: &str) -> Result<&ReleaseSummary> {
        if let Some(release) = self.releases.iter().find(|release| release.name == name) {
            return Ok(release);
        }
        let newest_first = self.releases.iter().rev().map(|release| &release.name);
        let hint = what_exists(newest_first, RELEASES_LISTED, "it has none yet");
        let message = format!("{} has no release `{name}`; {hint}", self.name);
        Err(Error::NotFound(message))
    }

    pub fn branch_or_default<'a>(&'a self, branch: Option<&'a str>) -> &'a str {
        branch.unwrap_or(&self.settings.default_branch)
    }
}

/// Returns the end of a "not found" message: the first few names that exist, or else `if_none`.
fn what_exists(names: impl Iterator<Item = impl Display>, most: usize, if_none: &str) -> String {
    let listed = first_few(names, most);
    if listed.is_empty() {
        if_none.to_owned()
    } else {
        format!("there are {listed}")
    }
}

/// The platforms, series, branches and runs that pages show.
impl ProjectState {
    /// Returns the platforms that are not retired and have a run, by name.
    pub fn active_platforms(&self) -> Vec<Platform> {
        let mut active = Vec::new();
        for info in &self.platforms {
            if !info.retired && !self.timeline.runs_of(&info.platform).is_empty() {
                active.push(info.platform.clone());
            }
        }
        active.sort();
        active
    }

    /// Returns false for a platform that is the baseline today.
    pub fn is_target(&self, platform: &Platform) -> bool {
        self.timeline.baseline_for(platform, self.now()).is_some()
    }

    /// Returns the active platforms that are compared with a baseline.
    pub fn targets(&self) -> Vec<Platform> {
        let mut platforms = self.active_platforms();
        platforms.retain(|platform| self.is_target(platform));
        platforms
    }

    /// Returns the active platforms, baselines first.
    pub fn columns(&self) -> Vec<Platform> {
        let mut platforms = self.active_platforms();
        platforms.sort_by_key(|platform| self.is_target(platform));
        platforms
    }

    /// Returns the targets' series that still run: each platform's first, and then all the others.
    pub fn lines(&self) -> &[(Platform, Option<String>)] {
        self.lines.get_or_init(|| {
            let mut lines = Vec::new();
            let mut further_lines = Vec::new();
            for target in self.targets() {
                let all_series = self.timeline.series_of(&target);
                let mut of_target = all_series
                    .iter()
                    .map(|series| (target.clone(), series.name()));
                lines.extend(of_target.next());
                further_lines.extend(of_target);
            }
            further_lines.sort();
            lines.extend(further_lines);
            lines
        })
    }

    /// Returns the default branch, and then every other branch that has a run, by name.
    pub fn branches(&self) -> Vec<String> {
        let default = &self.settings.default_branch;
        let others = self
            .timeline
            .all_runs()
            .filter(|run| !run.is_pull_request())
            .flat_map(|run| &run.tags.branches)
            .filter(|branch| *branch != default);

        let mut branches = vec![default.clone()];
        branches.extend(others.unique().sorted().cloned());
        branches
    }

    /// Returns a warning for each baseline that has no run, once other platforms have.
    pub fn baseline_warnings(&self) -> Vec<String> {
        let active = self.active_platforms();
        // A change of baseline counts before its date comes, so that a mistake shows at once.
        let last_change = self
            .timeline
            .baselines
            .last()
            .and_then(|change| change.from);
        let now = self.now();
        let after_last_change = last_change.map_or(now, |time| time.max(now));

        let mut baselines = BTreeSet::new();
        for time in [now, after_last_change] {
            for platform in &active {
                baselines.extend(self.timeline.baseline_for(platform, time));
            }
        }

        let mut warnings = Vec::new();
        for baseline in baselines {
            if self.timeline.runs_of(&baseline).is_empty() {
                let unknown = Unknown::platform(baseline.as_str(), &active);
                warnings.push(format!("the baseline has no run: {unknown}"));
            }
        }
        warnings
    }

    /// Returns a warning if every run is on another branch than the one that pages show.
    pub fn default_branch_warning(&self) -> Option<String> {
        let default = &self.settings.default_branch;
        let all_runs = || self.timeline.all_runs();
        if all_runs().any(|run| run.tags.branches.contains(default)) {
            return None;
        }

        let newest_run = all_runs()
            .filter(|run| !run.is_pull_request() && !run.is_void())
            .max_by_key(|run| run.order())?;
        let branch = newest_run.tags.branches.first()?;
        Some(format!(
            "no run is on the project's default branch, {default}, which the overview and the \
             ledger show; `onpar project set --default-branch {branch}` changes it"
        ))
    }

    /// Returns the series that a page shows: those that run on the branch, or else that of the
    /// platform's newest run on any branch.
    pub(super) fn shown_series(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        let timeline = &self.timeline;
        if timeline.runs_on(platform, branch).next().is_some() {
            return timeline.running_series(platform, branch);
        }
        match timeline.runs_of(platform).last() {
            Some(newest) => vec![newest.series.clone()],
            None => Vec::new(),
        }
    }

    /// Returns one run of each series that a page shows: the latest complete one among its recent
    /// runs, or else its latest.
    pub(super) fn shown_runs(&self, platform: &Platform) -> Vec<Arc<Run>> {
        let timeline = &self.timeline;
        let branch = &timeline.default_branch;
        let mut shown = Vec::new();
        for series in self.shown_series(platform, branch) {
            let recent = self.recent_runs(platform, &series, branch);
            let complete = recent
                .iter()
                .rfind(|run| timeline.is_complete(run, timeline.role(run)));
            shown.extend(complete.or(recent.last()).cloned());
        }
        shown
    }

    /// Returns the series' latest runs that are not pruned, oldest first. If it has none on the
    /// branch, returns those on any branch.
    pub(super) fn recent_runs(
        &self,
        platform: &Platform,
        series: &Series,
        branch: &str,
    ) -> Vec<Arc<Run>> {
        let all_runs = self.timeline.runs_of_series(platform, series);
        let newest_first = all_runs.iter().rev().filter(|run| !run.pruned);

        let on_branch = newest_first.clone().filter(|run| run.is_on(branch));
        let mut runs: Vec<_> = on_branch.take(RECENT_RUNS).cloned().collect();
        if runs.is_empty() {
            runs.extend(newest_first.take(RECENT_RUNS).cloned());
        }
        runs.reverse();
        runs
    }
}

/// The keys of derived values.
impl ProjectState {
    pub(super) fn run_key(&self, run: &Run) -> RunKey {
        RunKey {
            uploads: run.tags.uploads.clone(),
            renames: Arc::clone(&self.renames_key),
            is_pruned: run.pruned,
        }
    }

    /// Returns the key that names a pair's uploads and today's rules. Scores are stored under it.
    pub(super) fn inputs_key(&self, pairing: &Pairing) -> PairKey {
        let baseline = &pairing.baseline.tags;
        let target = &pairing.target.tags;
        PairKey::new(
            &self.scoring_rules(pairing).key,
            [&baseline.uploads, &target.uploads],
            [baseline.partial, target.partial],
        )
    }

    /// Returns the key under which the cache holds a pair's scores, and all that follows from them.
    ///
    /// A pruned pair keeps the scores of the day of its pruning. If the rules go back to what they
    /// were before that day, it must not find what was cached under them, so its key is another.
    pub(super) fn pair_key(&self, pairing: &Pairing) -> PairKey {
        let key = self.inputs_key(pairing);
        if pairing.has_pruned_side() {
            PairKey(format!("pruned {}", key.0))
        } else {
            key
        }
    }

    pub(super) fn reasons_key(&self, pairing: &Pairing) -> ReasonsKey {
        // With renames, a new spelling of a test can make it match a skip list.
        let depends_on_catalog = !self.renames_key.is_empty() && !self.annotations.lists.is_empty();
        ReasonsKey {
            pair: self.pair_key(pairing),
            platform: pairing.target.platform.clone(),
            rules_version: self.rules_version(),
            ledger_revision: self.ledger_revision,
            tests: depends_on_catalog.then_some(self.tests),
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

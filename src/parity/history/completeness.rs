//! Decides which runs are complete.
//!
//! A run is complete if none of its files, shards or usual jobs is missing, its tests ran, and it
//! is not much smaller than the complete run before it. A loss counts once it has settled, which
//! means that several runs in a row have it.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use itertools::Itertools;

use super::absences::{RECENT_RUNS, absences};
use super::shrinkage::{ConfigCounts, is_collapse, losses, total};
use crate::parity::compare::completeness::one_sided_configs;
use crate::parity::display::{plural, short_commit};
use crate::parity::ingest::run::Order;
use crate::parity::rules::ShrinkBounds;
use crate::parity::rules::renames::renamed_configs;
use crate::parity::{Counts, Pairing, Platform, Role, Run, RunId, Scores, Timeline};

/// A run that loses over this percentage of all its tests is counted again without the excluded
/// ones, since the loss may be a large share of those that count.
const RECOUNT_PERCENT: f64 = 0.05;

/// A run that is smaller than the one before, and counts because it settled or was accepted.
pub struct Step {
    pub run: Arc<Run>,
    pub role: Role,
    pub before: Counts,
    pub after: Counts,
}

/// Why a run is incomplete, and what would make it count.
struct Incomplete {
    because: Vec<String>,
    what_to_do: String,
}

/// The completeness of one platform's runs, both as a baseline and as a target.
#[derive(Default)]
pub(super) struct Verdicts {
    incomplete: HashMap<(RunId, Role), Incomplete>,
    pub steps: Vec<Step>,
    /// Whether some verdict uses counts without the excluded tests. Those counts depend on the date
    /// and the baselines, so a later timeline cannot reuse these verdicts.
    pub needs_counts: bool,
    /// The runs for which those counts are not known yet.
    to_count: BTreeSet<(RunId, Role)>,
    /// The runs without whose results some verdict would differ.
    decisive: BTreeSet<RunId>,
}

impl Verdicts {
    fn of(timeline: &Timeline, platform: &Platform) -> Self {
        let mut verdicts = Self::default();
        let bounds = timeline.rules.shrink_bounds(platform);
        for role in [Role::Baseline, Role::Target] {
            for series in timeline.all_series(platform) {
                let mut judge = SeriesJudge {
                    timeline,
                    role,
                    bounds,
                    verdicts: &mut verdicts,
                    complete: HashMap::default(),
                    unsettled: HashMap::default(),
                };

                // The default branch goes first, since a later run there may settle the run that
                // another branch began at.
                let runs = timeline.runs_of_series(platform, series).iter();
                for run in runs.sorted_by_key(|run| !run.is_on(&timeline.default_branch)) {
                    judge.judge(run);
                }
            }
        }
        verdicts
    }
}

/// Judges the runs of one series in one role. Each branch's runs must come oldest first.
struct SeriesJudge<'a> {
    timeline: &'a Timeline,
    role: Role,
    bounds: ShrinkBounds,
    verdicts: &'a mut Verdicts,
    /// The complete runs so far, by branch.
    complete: HashMap<&'a str, BTreeMap<Order<'a>, &'a Run>>,
    /// By branch, the latest runs if they have all shrunk to about the same size.
    unsettled: HashMap<&'a str, Vec<ShrunkRun<'a>>>,
}

struct ShrunkRun<'a> {
    run: &'a Arc<Run>,
    loss: Loss,
}

/// How a run has shrunk since an earlier one.
struct Loss {
    reasons: Vec<String>,
    before: Counts,
    after: Counts,
}

impl<'a> SeriesJudge<'a> {
    fn judge(&mut self, run: &'a Arc<Run>) {
        // Any run ends its branch's streak of smaller runs, unless `judge_loss` puts it back.
        let streak = match self.trend_branch(run) {
            Some(branch) => self.unsettled.remove(branch).unwrap_or_default(),
            None => Vec::new(),
        };

        // If the run has a fault such as a missing shard, a lower test count says nothing new.
        let faults = run.summary.faults(self.role, run.tags.partial);
        let mut loss = None;
        if faults.is_empty() && !run.tags.partial {
            loss = self.loss_since(run, &self.recent_complete_runs(run));
        }

        if run.accepted.is_some() {
            if let Some(loss) = &loss {
                self.record_step(run, loss);
            }
            self.mark_complete(run);
        } else if let Some(loss) = loss {
            self.judge_loss(ShrunkRun { run, loss }, streak);
        } else if faults.is_empty() {
            self.mark_complete(run);
        } else {
            let what_to_do = if run.summary.missing.is_empty() {
                "Mend the job, and the next run will count"
            } else {
                "Upload what is missing, or let an editor accept the run"
            };
            self.mark_incomplete(run, faults, what_to_do.into());
        }
    }

    /// Marks a smaller run as incomplete, unless its size settles with this run.
    ///
    /// `streak` has the smaller runs directly before it on its branch.
    fn judge_loss(&mut self, shrunk: ShrunkRun<'a>, mut streak: Vec<ShrunkRun<'a>>) {
        let run = shrunk.run;
        let reasons = shrunk.loss.reasons.clone();
        let runs_to_settle = usize::from(self.bounds.settle_runs);
        let has_collapsed = is_collapse(shrunk.loss.after, shrunk.loss.before, self.role);

        let branch = match self.trend_branch(run) {
            Some(branch) if runs_to_settle > 0 && !has_collapsed => branch,
            _ => {
                let what_to_do = "If the loss is meant, an editor can accept the run";
                self.mark_incomplete(run, reasons, what_to_do.into());
                return;
            }
        };
        let what_to_do = format!(
            "It counts once {} in a row have this size, or an editor accepts it",
            plural(runs_to_settle, "run")
        );
        self.mark_incomplete(run, reasons, what_to_do);

        // The streak starts again after the last run of a different size.
        let last_different = streak
            .iter()
            .rposition(|earlier| self.differ_in_size(run, earlier.run));
        if let Some(index) = last_different {
            streak.drain(..=index);
        }
        streak.push(shrunk);
        if streak.len() < runs_to_settle {
            self.unsettled.insert(branch, streak);
            return;
        }

        // The size has settled, so the whole streak counts.
        self.record_step(streak[0].run, &streak[0].loss);
        for settled in streak {
            self.mark_complete(settled.run);
        }
    }

    /// Returns the branch on whose trend the run is, if any.
    fn trend_branch(&self, run: &'a Run) -> Option<&'a str> {
        run.trend_branch(&self.timeline.default_branch)
    }

    fn mark_complete(&mut self, run: &'a Run) {
        self.verdicts.incomplete.remove(&(run.id, self.role));
        for branch in &run.tags.branches {
            if run.is_on(branch) {
                let complete_runs = self.complete.entry(branch).or_default();
                complete_runs.insert(run.order(), run);
            }
        }
    }

    fn mark_incomplete(&mut self, run: &Run, because: Vec<String>, what_to_do: String) {
        let verdict = Incomplete {
            because,
            what_to_do,
        };
        self.verdicts
            .incomplete
            .insert((run.id, self.role), verdict);
    }

    fn record_step(&mut self, run: &Arc<Run>, loss: &Loss) {
        // An empty shard, or a lost job whose tests another job has too, may leave the size alone.
        if loss.after == loss.before {
            return;
        }
        self.verdicts.steps.push(Step {
            run: Arc::clone(run),
            role: self.role,
            before: loss.before,
            after: loss.after,
        });
    }

    /// Returns the run to measure losses against, and then the complete runs just before that one.
    fn recent_complete_runs(&self, run: &'a Run) -> Vec<&'a Run> {
        let Some(previous) = self.previous_complete_run(run) else {
            return Vec::new();
        };
        let branch = self.timeline.home_branch(previous);
        successors(Some(previous), |later| {
            self.last_complete_before(later, branch)
        })
        .take(RECENT_RUNS)
        .collect()
    }

    /// Returns the run to measure losses against: the complete run at the merge base or the last
    /// one on the run's branches, else the last one on the default branch.
    fn previous_complete_run(&self, run: &'a Run) -> Option<&'a Run> {
        let at_base = self.complete_run_at_base(run);
        if at_base.is_some() && !run.is_branch_run() {
            return at_base;
        }

        // A branch that lives long moves far from its base, so the newer of the two counts.
        let newest = run
            .tags
            .branches
            .iter()
            .filter_map(|branch| self.last_complete_before(run, branch))
            .chain(at_base)
            .max_by_key(|earlier| earlier.order());
        newest.or_else(|| self.last_complete_before(run, &self.timeline.default_branch))
    }

    fn complete_run_at_base(&self, run: &'a Run) -> Option<&'a Run> {
        let base_commit = run.tags.base_commit.as_ref()?;
        let base = self
            .timeline
            .runs_at(&run.platform, base_commit)
            .filter(|base| base.id != run.id && self.is_marked_complete(base))
            .last()?;
        Some(base)
    }

    fn is_marked_complete(&self, run: &'a Run) -> bool {
        self.complete
            .values()
            .any(|runs| runs.contains_key(&run.order()))
    }

    fn last_complete_before(&self, run: &'a Run, branch: &str) -> Option<&'a Run> {
        let complete_runs = self.complete.get(branch)?;
        let (_, earlier) = complete_runs.range(..run.order()).next_back()?;
        Some(*earlier)
    }

    /// Returns true if either run has lost tests when measured against the other.
    fn differ_in_size(&mut self, run: &Run, earlier: &Run) -> bool {
        // Both are measured, since each may ask for counts or find the runs decisive.
        let has_shrunk = self.loss_since(run, &[earlier]).is_some();
        let has_grown = self.loss_since(earlier, &[run]).is_some();
        has_shrunk || has_grown
    }

    /// Returns the tests, jobs and shards that `run` has lost. `recent` has the newest run first.
    fn loss_since(&mut self, run: &Run, recent: &[&Run]) -> Option<Loss> {
        let previous = recent.first().copied();
        let lost_tests = previous.and_then(|previous| self.lost_tests(run, previous));
        let absences = absences(run, recent, &self.timeline.rules);
        if absences.is_empty() {
            return lost_tests;
        }

        let mut loss = lost_tests.unwrap_or_else(|| Loss {
            reasons: Vec::new(),
            before: previous.unwrap_or(run).summary.counts(),
            after: run.summary.counts(),
        });
        loss.reasons.extend(absences);
        Some(loss)
    }

    /// Returns what `run` has lost since `previous`, if that is more than the bounds allow.
    ///
    /// Runs' summaries include the excluded tests. So if rules could make a difference, and both
    /// runs still have their results, the counts without those tests decide.
    fn lost_tests(&mut self, run: &Run, previous: &Run) -> Option<Loss> {
        let timeline = self.timeline;
        let rules = &timeline.rules;
        let summaries = Sizes {
            now: self.compared_configs(run, renamed_configs(&run.summary, &rules.renames)),
            before: self.compared_configs(run, renamed_configs(&previous.summary, &rules.renames)),
            previous_commit: short_commit(&previous.commit),
        };
        let summary_loss = summaries.loss(self.role, self.bounds);

        let rules_matter = !rules.excludes.is_empty() || !rules.renames.is_empty();
        if !rules_matter || run.pruned || previous.pruned {
            return summary_loss;
        }
        let recount_bounds = ShrinkBounds {
            percent: self.bounds.percent.min(RECOUNT_PERCENT),
            ..self.bounds
        };
        if summaries.loss(self.role, recount_bounds).is_none() {
            return summary_loss;
        }

        let now = self.request_counts(run);
        let before = self.request_counts(previous);
        let (Some(now), Some(before)) = (now, before) else {
            return summary_loss;
        };
        let counted = Sizes {
            now: self.compared_configs(run, now.clone()),
            before: self.compared_configs(run, before.clone()),
            previous_commit: summaries.previous_commit,
        };
        let counted_loss = counted.loss(self.role, self.bounds);
        if counted_loss.is_some() != summary_loss.is_some() {
            self.verdicts.decisive.extend([run.id, previous.id]);
        }
        counted_loss
    }

    /// Returns the run's counts without its excluded tests. If they are not known yet, it adds the
    /// run to [`Timeline::runs_to_count`].
    fn request_counts(&mut self, run: &Run) -> Option<&'a ConfigCounts> {
        self.verdicts.needs_counts = true;
        let key = (run.id, self.role);
        let counts = self.timeline.counted.get(&key);
        if counts.is_none() {
            self.verdicts.to_count.insert(key);
        }
        counts.map(Arc::as_ref)
    }

    /// Drops the configs that the rules do not compare on the run's platform.
    fn compared_configs(&self, run: &Run, mut counts: ConfigCounts) -> ConfigCounts {
        if let Some(configs) = self.timeline.rules.configs(&run.platform) {
            counts.retain(|config, _| configs.contains(config));
        }
        counts
    }
}

/// The sizes of a run and of the run that it is measured against.
struct Sizes<'a> {
    now: ConfigCounts,
    before: ConfigCounts,
    previous_commit: &'a str,
}

impl Sizes<'_> {
    fn loss(&self, role: Role, bounds: ShrinkBounds) -> Option<Loss> {
        let reasons = losses(&self.now, &self.before, self.previous_commit, role, bounds);
        if reasons.is_empty() {
            return None;
        }
        Some(Loss {
            reasons,
            before: total(&self.before),
            after: total(&self.now),
        })
    }
}

impl Timeline {
    /// Judges the runs of each platform that has no verdicts yet.
    pub(super) fn judge_platforms(&mut self) {
        for platform in &self.platforms {
            if !self.verdicts.contains_key(platform) {
                let verdicts = Verdicts::of(self, platform);
                self.verdicts.insert(platform.clone(), Arc::new(verdicts));
            }
        }
    }

    fn why_incomplete(&self, run: &Run, role: Role) -> Option<&Incomplete> {
        let verdicts = self.verdicts.get(&run.platform)?;
        verdicts.incomplete.get(&(run.id, role))
    }

    /// Returns the runs whose tests must be counted again without the excluded ones.
    ///
    /// Their verdicts are provisional until [`Self::add_counted`] supplies those counts.
    pub fn runs_to_count(&self) -> Vec<(Arc<Run>, Role)> {
        let mut runs = Vec::new();
        for verdicts in self.verdicts.values() {
            for &(id, role) in &verdicts.to_count {
                if let Some(run) = self.run(id) {
                    runs.push((Arc::clone(run), role));
                }
            }
        }
        runs
    }

    /// Adds the counts that [`Self::runs_to_count`] asked for, and judges those platforms again.
    pub fn add_counted(
        &mut self,
        counted: impl IntoIterator<Item = ((RunId, Role), Arc<ConfigCounts>)>,
    ) {
        self.counted.extend(counted);
        self.verdicts
            .retain(|_, verdicts| verdicts.to_count.is_empty());
        self.judge_platforms();
    }

    /// Returns the runs that must not be pruned, since that would change which runs are complete.
    pub fn runs_that_decide_completeness(&self) -> impl Iterator<Item = RunId> {
        self.verdicts
            .values()
            .flat_map(|verdicts| &verdicts.decisive)
            .copied()
    }

    /// Returns the reasons why the run is incomplete in this role. A complete run has none.
    pub fn incomplete_because(&self, run: &Run, role: Role) -> &[String] {
        static VOIDED: LazyLock<String> = LazyLock::new(|| "every upload was voided".into());
        if run.is_void() {
            return std::slice::from_ref(&*VOIDED);
        }
        match self.why_incomplete(run, role) {
            Some(verdict) => &verdict.because,
            None => &[],
        }
    }

    /// Returns advice on what would make an incomplete run count.
    pub fn what_to_do(&self, run: &Run, role: Role) -> Option<&str> {
        self.why_incomplete(run, role)
            .map(|verdict| verdict.what_to_do.as_str())
    }

    pub fn is_complete(&self, run: &Run, role: Role) -> bool {
        self.incomplete_because(run, role).is_empty()
    }

    pub fn sides_are_complete(&self, pairing: &Pairing) -> bool {
        self.is_complete(&pairing.baseline, Role::Baseline)
            && self.is_complete(&pairing.target, Role::Target)
    }

    /// Returns true if the comparison is complete, and so may feed a badge, a gate, a release or
    /// the trend line.
    pub fn is_comparable(&self, pairing: &Pairing, scores: &Scores) -> bool {
        let is_accepted = |role| pairing.side(role).accepted.is_some();
        self.sides_are_complete(pairing) && one_sided_configs(scores, is_accepted).is_empty()
    }
}

//! Decides which runs are complete: none of their files is missing, tests ran, and they have not just shrunk.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::shrinkage::{ConfigCounts, is_collapse, losses, total};
use crate::parity::compare::completeness::one_sided_configs;
use crate::parity::display::{plural, short_commit};
use crate::parity::ingest::run::Order;
use crate::parity::rules::ShrinkBounds;
use crate::parity::rules::renames::renamed_configs;
use crate::parity::{Counts, Pairing, Platform, Role, Run, RunId, Scores, Timeline};

/// A loss of more than this share of all tests, in percent, may be a large share of those that count.
const WORTH_COUNTING: f64 = 0.05;

/// A run from which on a series is smaller, and counts all the same.
pub struct Step {
    pub run: Arc<Run>,
    pub role: Role,
    pub before: Counts,
    pub after: Counts,
}

struct Incomplete {
    because: Vec<String>,
    what_to_do: String,
}

/// Of one platform's runs.
#[derive(Default)]
pub(super) struct Verdicts {
    incomplete: HashMap<(RunId, Role), Incomplete>,
    pub steps: Vec<Step>,
    /// True if some verdict rests on counts without excluded tests, which depend on the date and the baselines.
    pub needs_counts: bool,
    to_count: BTreeSet<(RunId, Role)>,
    /// The runs without whose results some verdict would differ.
    decisive: BTreeSet<RunId>,
}

impl Verdicts {
    fn of(timeline: &Timeline, platform: &Platform) -> Self {
        let mut verdicts = Self::default();
        for role in [Role::Baseline, Role::Target] {
            let bounds = timeline.rules.shrink_bounds(platform);
            for series in timeline.all_series(platform) {
                let complete = HashMap::default();
                let shrunk = HashMap::default();
                let mut judge = Judge {
                    timeline,
                    role,
                    bounds,
                    verdicts: &mut verdicts,
                    complete,
                    shrunk,
                };
                // The default branch goes first, since a later run there may settle the one that a branch began at.
                let runs = timeline.runs_of_series(platform, series).iter();
                runs.sorted_by_key(|run| !run.is_on(&timeline.default_branch))
                    .for_each(|run| judge.judge(run));
            }
        }
        verdicts
    }
}

/// Judges one series in one role.
struct Judge<'a> {
    timeline: &'a Timeline,
    role: Role,
    bounds: ShrinkBounds,
    verdicts: &'a mut Verdicts,
    /// By branch.
    complete: HashMap<&'a str, BTreeMap<Order<'a>, &'a Run>>,
    /// By branch: the latest runs, if they have shrunk and agree with each other.
    shrunk: HashMap<&'a str, Vec<(&'a Arc<Run>, Loss)>>,
}

struct Loss {
    reasons: Vec<String>,
    before: Counts,
    after: Counts,
}

impl<'a> Judge<'a> {
    fn judge(&mut self, run: &'a Arc<Run>) {
        let branch = Some(self.timeline.home_branch(run)).filter(|branch| run.is_on(branch));
        let mut shrunk = branch
            .and_then(|branch| self.shrunk.remove(branch))
            .unwrap_or_default();
        let because = run.summary.incomplete_because(self.role, run.tags.partial);
        // If a shard is missing, a lower test count adds nothing.
        let previous = self
            .previous(run)
            .filter(|_| because.is_empty() && !run.tags.partial);
        let loss = previous.and_then(|previous| self.loss(run, previous));
        if run.accepted.is_some() || because.is_empty() && loss.is_none() {
            self.verdicts
                .steps
                .extend(loss.map(|loss| step(run, self.role, &loss)));
            return self.count(run);
        }
        let Some(loss) = loss else {
            let what_to_do = match run.summary.missing.is_empty() {
                true => "Mend the job, and the next run will count".into(),
                false => "Upload what is missing, or let an editor accept the run".into(),
            };
            self.verdicts.incomplete.insert(
                (run.id, self.role),
                Incomplete {
                    because,
                    what_to_do,
                },
            );
            return;
        };
        let needed = usize::from(self.bounds.settle_runs);
        let settles_on =
            branch.filter(|_| needed > 0 && !is_collapse(loss.after, loss.before, self.role));
        let what_to_do = match settles_on {
            Some(_) => {
                format!(
                    "It counts once {} in a row have this size, or an editor accepts it",
                    plural(needed, "run")
                )
            }
            None => "If the loss is meant, an editor can accept the run".into(),
        };
        let incomplete = Incomplete {
            because: loss.reasons.clone(),
            what_to_do,
        };
        self.verdicts
            .incomplete
            .insert((run.id, self.role), incomplete);
        let Some(branch) = settles_on else { return };

        let differs =
            |(other, _): &(&Arc<Run>, _)| self.loss(run, other).or(self.loss(other, run)).is_some();
        let agree_from = shrunk.iter().rposition(differs).map_or(0, |at| at + 1);
        shrunk.drain(..agree_from);
        shrunk.push((run, loss));
        if shrunk.len() < needed {
            self.shrunk.insert(branch, shrunk);
        } else {
            self.verdicts.steps.extend(
                shrunk
                    .first()
                    .map(|(first, loss)| step(first, self.role, loss)),
            );
            shrunk.into_iter().for_each(|(run, _)| self.count(run));
        }
    }

    fn count(&mut self, run: &'a Run) {
        self.verdicts.incomplete.remove(&(run.id, self.role));
        for branch in run.tags.branches.iter().filter(|branch| run.is_on(branch)) {
            self.complete
                .entry(branch)
                .or_default()
                .insert(run.order(), run);
        }
    }

    /// The complete run at its merge base, else the last one on its branch, else that on the default branch.
    fn previous(&self, run: &'a Run) -> Option<&'a Run> {
        let at_base = run
            .tags
            .base_commit
            .iter()
            .flat_map(|commit| self.timeline.runs_at(&run.platform, commit));
        let was_counted = |base: &&Arc<Run>| {
            base.id != run.id
                && self
                    .complete
                    .values()
                    .any(|runs| runs.contains_key(&base.order()))
        };
        let last_on = |branch: &String| {
            self.complete
                .get(branch.as_str())?
                .range(..run.order())
                .next_back()
                .map(|(_, earlier)| *earlier)
        };
        (at_base.filter(was_counted).last().map(Arc::as_ref))
            .or_else(|| {
                run.tags
                    .branches
                    .iter()
                    .filter_map(last_on)
                    .max_by_key(|earlier| earlier.order())
            })
            .or_else(|| last_on(&self.timeline.default_branch))
    }

    /// Judged by the tests that count, if rules could make a difference and both runs still have their results.
    fn loss(&mut self, run: &Run, previous: &Run) -> Option<Loss> {
        let Self {
            timeline,
            role,
            bounds,
            ..
        } = *self;
        let rules = &timeline.rules;
        let configs = rules.configs(&run.platform);
        let between = |mut counts: [ConfigCounts; 2], bounds| {
            for counts in &mut counts {
                counts.retain(|config, _| configs.is_none_or(|configs| configs.contains(config)));
            }
            let [now, before] = &counts;
            let reasons = losses(now, before, short_commit(&previous.commit), role, bounds);
            (!reasons.is_empty()).then(|| Loss {
                reasons,
                before: total(before),
                after: total(now),
            })
        };
        let all_tests = || [run, previous].map(|run| renamed_configs(&run.summary, &rules.renames));
        let loss = between(all_tests(), bounds);
        let tight = ShrinkBounds {
            percent: bounds.percent.min(WORTH_COUNTING),
            ..bounds
        };
        let rules_matter = !rules.excludes.is_empty() || !rules.renames.is_empty();
        if !rules_matter || run.pruned || previous.pruned || between(all_tests(), tight).is_none() {
            return loss;
        }
        self.verdicts.needs_counts = true;
        let keys = [(run.id, role), (previous.id, role)];
        let [Some(now), Some(before)] = keys.map(|key| timeline.counted.get(&key)) else {
            self.verdicts.to_count.extend(
                keys.into_iter()
                    .filter(|key| !timeline.counted.contains_key(key)),
            );
            return loss;
        };
        let counted_loss = between(
            [now, before].map(|counts| ConfigCounts::clone(counts)),
            bounds,
        );
        if counted_loss.is_some() != loss.is_some() {
            self.verdicts.decisive.extend([run.id, previous.id]);
        }
        counted_loss
    }
}

fn step(run: &Arc<Run>, role: Role, loss: &Loss) -> Step {
    Step {
        run: Arc::clone(run),
        role,
        before: loss.before,
        after: loss.after,
    }
}

impl Timeline {
    /// Those that have no verdicts yet.
    pub(super) fn judge_platforms(&mut self) {
        let unjudged = self
            .platforms
            .iter()
            .filter(|platform| !self.verdicts.contains_key(platform));
        let judged = unjudged
            .map(|platform| (platform.clone(), Arc::new(Verdicts::of(self, platform))))
            .collect_vec();
        self.verdicts.extend(judged);
    }

    fn why_incomplete(&self, run: &Run, role: Role) -> Option<&Incomplete> {
        self.verdicts
            .get(&run.platform)?
            .incomplete
            .get(&(run.id, role))
    }

    /// A summary counts excluded tests too. These runs' verdicts are provisional until [`Self::add_counted`] gives the
    /// counts without them.
    pub fn runs_to_count(&self) -> Vec<(Arc<Run>, Role)> {
        let all = self
            .verdicts
            .values()
            .flat_map(|verdicts| &verdicts.to_count);
        all.filter_map(|&(id, role)| Some((Arc::clone(self.run(id)?), role)))
            .collect()
    }

    pub fn add_counted(
        &mut self,
        counted: impl IntoIterator<Item = ((RunId, Role), Arc<ConfigCounts>)>,
    ) {
        self.counted.extend(counted);
        self.verdicts
            .retain(|_, verdicts| verdicts.to_count.is_empty());
        self.judge_platforms();
    }

    /// Pruning one of these would change which runs are complete.
    pub fn runs_that_decide_completeness(&self) -> impl Iterator<Item = RunId> {
        self.verdicts
            .values()
            .flat_map(|verdicts| &verdicts.decisive)
            .copied()
    }

    pub fn incomplete_because(&self, run: &Run, role: Role) -> &[String] {
        static VOID: std::sync::LazyLock<[String; 1]> =
            std::sync::LazyLock::new(|| ["every upload was voided".into()]);
        let verdict = self.why_incomplete(run, role);
        if run.is_void() {
            &*VOID
        } else {
            verdict.map_or(&[], |verdict| &verdict.because)
        }
    }

    /// What would make an incomplete run count.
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

    /// Whether the comparison is complete, and so may feed a badge, a gate, a release or the trend line.
    pub fn is_comparable(&self, pairing: &Pairing, scores: &Scores) -> bool {
        self.sides_are_complete(pairing)
            && one_sided_configs(scores, |role| pairing.side(role).accepted.is_some()).is_empty()
    }
}

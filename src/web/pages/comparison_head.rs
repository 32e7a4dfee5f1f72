//! The heading that the pages of one comparison share: its runs, its warnings and its links.

use itertools::Itertools;

use super::frame::Frame;
use super::show::ShowNumber;
use crate::parity::{Pairing, Role, Run, Timeline, stable_hash};
use crate::report::Comparison;
use crate::report::text::headline;
use crate::service::compare::choose::PairQuery;
use crate::web::problem::Result;
use crate::web::site::Link;

/// The query parameters that choose the two runs.
const PAIR_KEYS: &str = "platform series commit build branch baseline target seen";
/// The query parameters that choose which of their tests are listed.
const FILTER_KEYS: &str = "show on_baseline on_target config suite class q where group rerun \
                           reasons sort beside page per_page";
/// A fingerprint is the top 24 bits of a hash, which make six hex digits.
const FINGERPRINT_BITS: u32 = 24;

/// What `compare/head.html` shows.
pub struct Head {
    pub pairing: Pairing,
    pub comparison: Comparison,
    /// Links to this comparison without any filter.
    pub link: Link,
    /// Links to this view of exactly these two runs.
    pub pinned: Link,
    /// Links to this view of the platform's latest run. None if the page already follows that
    /// run, or if the baseline was picked by hand.
    pub live: Option<Link>,
    /// Whether the address names both runs by id, so that no later upload brings other runs.
    pub is_pinned: bool,
    /// Whether the runs' uploads have changed since the address was shared.
    pub is_outdated: bool,
    /// Whether there is an earlier comparison to explain the movement from.
    pub has_previous: bool,
    /// The comparisons of other platforms that can be shown beside this one.
    pub neighbours: Vec<Pairing>,
}

impl Head {
    /// Chooses the two runs that `query` asks for, and compares them.
    pub async fn new(frame: &Frame, query: &PairQuery) -> Result<Self> {
        let pairing = frame.comparisons().choose(query).await?;
        let comparison = frame.comparisons().compare(&pairing).await?;

        let has_default_baseline = frame.project.timeline.is_default_pairing(&pairing);
        let has_previous = has_default_baseline && has_previous(frame, &pairing).await?;
        let neighbours = frame.history().neighbours(&pairing).await?;

        let follows_latest =
            query.target.is_none() && query.commit.is_none() && query.baseline.is_none();
        let live = if has_default_baseline && !follows_latest {
            Some(live_link(frame, &pairing.target))
        } else {
            None
        };

        let fingerprint = fingerprint_of_uploads(&pairing);
        let shared_fingerprint = frame.here.get("seen");
        let is_outdated = !shared_fingerprint.is_empty() && shared_fingerprint != fingerprint;
        let pinned = frame
            .here
            .without(PAIR_KEYS)
            .and("baseline", pairing.baseline.id)
            .and("target", pairing.target.id)
            .and("seen", fingerprint);

        Ok(Self {
            pairing,
            comparison,
            link: frame.here.without(FILTER_KEYS).onto(frame.page("/compare")),
            pinned,
            live,
            is_pinned: names_both_runs_by_id(frame, query),
            is_outdated,
            has_previous,
            neighbours,
        })
    }

    pub fn target_name(&self) -> &str {
        self.comparison.target.name(Role::Target)
    }

    /// Returns why the comparison is incomplete, followed by what to do about it.
    pub fn why_incomplete(&self, timeline: &Timeline) -> Vec<String> {
        let advice = [Role::Target, Role::Baseline]
            .into_iter()
            .filter_map(|role| timeline.what_to_do(self.pairing.side(role), role))
            .dedup();

        let mut lines = self.comparison.incomplete_because.clone();
        lines.extend(advice.map(str::to_owned));
        lines
    }

    /// Returns the two runs, each with its label.
    pub fn sides(&self) -> [(&'static str, &Run); 2] {
        [
            ("Target", &self.pairing.target),
            ("Baseline", &self.pairing.baseline),
        ]
    }

    pub fn is_of_one_platform(&self) -> bool {
        self.pairing.baseline.platform == self.pairing.target.platform
    }

    /// Returns whether a platform's older run is compared against its newer one.
    pub fn is_backwards(&self) -> bool {
        self.is_of_one_platform() && self.pairing.baseline.order() > self.pairing.target.order()
    }

    /// Links to this view with the baseline and the target exchanged.
    pub fn with_sides_swapped(&self, frame: &Frame) -> Link {
        frame
            .here
            .without(PAIR_KEYS)
            .without("page")
            .and("baseline", self.pairing.target.id)
            .and("target", self.pairing.baseline.id)
    }

    /// Returns the text that a preview of a shared link shows.
    pub fn summary(&self) -> String {
        let total = &self.comparison.total;
        let parity = total.figures.parity.as_percent();
        let summary = format!("Parity {parity}. {}", headline(total));
        if self.comparison.complete {
            summary
        } else {
            format!("Incomplete. {summary}")
        }
    }
}

/// Links to this view of another platform's comparison.
pub fn view_of_neighbour(frame: &Frame, neighbour: &Pairing) -> Link {
    frame
        .here
        .without(PAIR_KEYS)
        .without("beside page")
        .and("target", neighbour.target.id)
}

/// Links to this view of the latest run in the target's series and branch.
fn live_link(frame: &Frame, target: &Run) -> Link {
    let link = frame
        .here
        .without(PAIR_KEYS)
        .and("platform", &target.platform)
        .and("series", &target.series);

    let branch = frame.project.timeline.home_branch(target);
    if branch == frame.project.settings.default_branch {
        link
    } else {
        link.and("branch", branch)
    }
}

fn names_both_runs_by_id(frame: &Frame, query: &PairQuery) -> bool {
    let (Some(baseline), Some(target)) = (&query.baseline, &query.target) else {
        return false;
    };
    baseline.id(&frame.project).is_some() && target.id(&frame.project).is_some()
}

/// Returns whether there is an earlier comparison, and neither it nor this one was pruned.
async fn has_previous(frame: &Frame, pairing: &Pairing) -> Result<bool> {
    if pairing.has_pruned_side() {
        return Ok(false);
    }
    let previous = frame.history().previous(&pairing.target).await?;
    Ok(previous.is_some_and(|previous| !previous.has_pruned_side()))
}

/// Returns a short text that changes when either run gains or loses an upload.
///
/// Shared links hold it, so the way in which it is computed must not change.
fn fingerprint_of_uploads(pairing: &Pairing) -> String {
    let baseline = pairing.baseline.tags.uploads.iter().join(", ");
    let target = pairing.target.tags.uploads.iter().join(", ");
    let hash = stable_hash(format!("[[{baseline}], [{target}]]").as_bytes());
    format!("{:06x}", hash >> (u64::BITS - FINGERPRINT_BITS))
}

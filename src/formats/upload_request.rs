//! What an uploader says about an upload, and the checks on it.

use std::collections::BTreeMap;

use serde::Deserialize;
use time::{Duration, OffsetDateTime};
use utoipa::IntoParams;

use super::fields::{self, BadField};
use super::{Pattern, Placement, Selection, text};
use crate::parity::ingest::build;
use crate::parity::{Merge, Platform, RunTags, Shard};

const MAX_LABELS: usize = 16;
const MAX_LABEL_BYTES: usize = 120;
const MAX_FIELD_CHARACTERS: usize = 250;
const MAX_FILENAME_CHARACTERS: usize = 1000;

/// The query string of an upload, not yet checked.
///
/// A misspelt key is refused, since a lost `shard` or `partial` would give a false number.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// `backend/arch` or `backend/arch/variant`.
    #[param(example = "rocm/mi350")]
    pub platform: String,
    pub commit: String,
    /// May be repeated. Default: the project's default branch.
    #[serde(default)]
    #[param(required = false)]
    pub branch: Vec<String>,
    /// Without a `branch`, the run is on no branch and no trend. For a tag, or where it is unknown.
    #[param(value_type = Option<bool>)]
    pub no_branch: Option<String>,
    /// Tells runs of one commit apart. Default: a name made of the labels.
    pub build: Option<String>,
    /// Puts `pr/N` before the build, which keeps the run off every trend.
    pub pull_request: Option<u64>,
    /// `key=value`. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub label: Vec<String>,
    /// The commit's time, in RFC 3339.
    pub time: Option<String>,
    /// When the tests ran, where the files do not give it: RFC 3339, or `now`. Default: `time`,
    /// else now.
    pub tested: Option<String>,
    /// The merge base of a pull request or branch.
    pub base_commit: Option<String>,
    /// The run holds only a chosen subset of the tests.
    #[param(value_type = Option<bool>)]
    pub partial: Option<String>,
    pub config: Option<String>,
    pub job: Option<String>,
    /// `i/n`, counted from 1.
    #[param(value_type = Option<String>, example = "3/8")]
    pub shard: Option<Shard>,
    /// For each test, the highest attempt that reports it decides. Default: 1.
    #[param(minimum = 0)]
    pub attempt: Option<i64>,
    /// The tests' suite, or `@file` for each file's own name.
    pub suite: Option<String>,
    /// Keeps only the tests with this parameter, such as `numpy` in `test_fft[numpy]`, and takes
    /// it out of their names.
    pub select: Option<String>,
    /// The same for a regular expression that is found in the class or the name.
    pub select_regex: Option<String>,
    /// A regular expression that reads a log with one verdict on each line. It captures `name` and
    /// `status`, and may capture `suite`, `message`, and `seconds` or `millis`.
    pub pattern: Option<String>,
    /// Which of a test's results counts where nothing shows whether one is a retry.
    #[param(inline)]
    pub merge: Option<Merge>,
    pub job_url: Option<String>,
    /// The elapsed time, where the files do not give it.
    #[param(minimum = 0)]
    pub wall_seconds: Option<f64>,
    /// The body's file name. Messages and `suite=@file` use it, and the name of a PyTorch zip
    /// gives its config and shard.
    pub filename: Option<String>,
}

/// An [`UploadQuery`] that has passed its checks.
pub struct UploadRequest {
    pub platform: Platform,
    pub commit: String,
    pub build: String,
    /// Without the times of the tests, since those depend on the files.
    pub tags: RunTags,
    pub no_branch: bool,
    /// When the tests ran, if the files do not say.
    tested: OffsetDateTime,
    received: OffsetDateTime,
    pub placement: Placement,
    pub warnings: Vec<String>,
    pub filename: String,
}

impl UploadRequest {
    pub fn new(query: UploadQuery, now: OffsetDateTime) -> Result<Self, BadField> {
        let labels = labels(&query.label)?;
        let partial = parse_flag("partial", query.partial.as_deref())?;
        let no_branch = parse_flag("no_branch", query.no_branch.as_deref())?;
        check_numbers(&query)?;
        let mut warnings = Vec::new();
        let time = commit_time(query.time.as_deref(), now, &mut warnings)?;
        // An upload that gives only the commit's time is taken for a backfill.
        let tested = tested_time(query.tested.as_deref(), now)?.or(time);

        let platform = query.platform.parse()?;
        let commit = fields::commit("commit", &query.commit)?;
        let given_build = optional_field("build", query.build.as_deref())?;
        let build = build::name(given_build.as_deref(), &labels, query.pull_request);

        let tags = RunTags {
            time,
            branches: branches(&query.branch)?,
            base_commit: base_commit(query.base_commit.as_deref())?,
            labels,
            partial,
            ..RunTags::default()
        };
        let placement = placement(&query)?;
        let filename = query.filename.as_deref();
        let filename = fields::optional_line("filename", filename, MAX_FILENAME_CHARACTERS)?;

        Ok(Self {
            platform,
            commit,
            build,
            tags,
            no_branch,
            tested: tested.unwrap_or(now),
            received: now,
            placement,
            warnings,
            filename: filename.unwrap_or_default(),
        })
    }

    /// Returns when the upload's tests ran. `reported` is the latest time in its files.
    ///
    /// A runner's clock or time zone may be wrong, so the result is kept between the commit's time
    /// and the upload's.
    pub fn tested(&self, reported: Option<OffsetDateTime>) -> OffsetDateTime {
        let tested = reported.unwrap_or(self.tested).min(self.received);
        match self.tags.time {
            Some(commit_time) => tested.max(commit_time),
            None => tested,
        }
    }
}

fn optional_field(field: &'static str, value: Option<&str>) -> Result<Option<String>, BadField> {
    fields::optional_line(field, value, MAX_FIELD_CHARACTERS)
}

fn parse_flag(field: &'static str, value: Option<&str>) -> Result<bool, BadField> {
    let Some(value) = value else {
        return Ok(false);
    };
    match value.to_ascii_lowercase().as_str() {
        "false" | "0" | "no" => Ok(false),
        "true" | "1" | "yes" => Ok(true),
        _ => Err(BadField::Must(field, "be true or false".into())),
    }
}

fn check_numbers(query: &UploadQuery) -> Result<(), BadField> {
    if query.attempt.is_some_and(|attempt| attempt < 0) {
        return Err(BadField::Must("attempt", "not be negative".into()));
    }
    if let Some(seconds) = query.wall_seconds
        && text::seconds_to_millis(seconds).is_none()
    {
        let rule = "be a number of seconds, from 0 up to 49 days";
        return Err(BadField::Must("wall_seconds", rule.into()));
    }
    Ok(())
}

/// Returns the commit's time, or None if it is not given or lies in the future.
///
/// A commit without a time gets that of its first upload. So None has the effect of clamping the
/// time to now, and a repeat of the upload still makes the same request.
fn commit_time(
    value: Option<&str>,
    now: OffsetDateTime,
    warnings: &mut Vec<String>,
) -> Result<Option<OffsetDateTime>, BadField> {
    let Some(value) = optional_field("time", value)? else {
        return Ok(None);
    };
    let time = fields::time("time", &value)?;
    let now = now.truncate_to_second();
    if time <= now {
        return Ok(Some(time));
    }
    // Clocks that differ by under a minute are not worth a warning.
    if time > now + Duration::MINUTE {
        warnings.push("the commit's `time` lies in the future, and was clamped to now".into());
    }
    Ok(None)
}

fn tested_time(
    value: Option<&str>,
    now: OffsetDateTime,
) -> Result<Option<OffsetDateTime>, BadField> {
    match optional_field("tested", value)?.as_deref() {
        None => Ok(None),
        Some("now") => Ok(Some(now)),
        Some(time) => Ok(Some(fields::time("tested", time)?)),
    }
}

/// Returns the branches' short names, without the empty ones.
fn branches(given: &[String]) -> Result<Vec<String>, BadField> {
    let mut branches = Vec::new();
    for name in given {
        let short_name = name.trim_start_matches("refs/heads/");
        branches.extend(optional_field("branch", Some(short_name))?);
    }
    Ok(branches)
}

fn base_commit(value: Option<&str>) -> Result<Option<String>, BadField> {
    match optional_field("base_commit", value)? {
        Some(commit) => Ok(Some(fields::commit("base_commit", &commit)?)),
        None => Ok(None),
    }
}

fn placement(query: &UploadQuery) -> Result<Placement, BadField> {
    Ok(Placement {
        config: optional_field("config", query.config.as_deref())?,
        job: optional_field("job", query.job.as_deref())?,
        shard: query.shard,
        attempt: query.attempt,
        suite: optional_field("suite", query.suite.as_deref())?,
        job_url: fields::url("job_url", query.job_url.as_deref())?,
        wall_seconds: query.wall_seconds,
        merge: query.merge,
        selection: Selection::new(query.select.as_deref(), query.select_regex.as_deref())?,
        pattern: query.pattern.as_deref().map(Pattern::new).transpose()?,
    })
}

/// Reads `key=value` labels. Empty ones are dropped, and a key may repeat only with one value.
pub fn labels(given: &[String]) -> Result<BTreeMap<String, String>, BadField> {
    let mut labels = BTreeMap::new();
    for label in given {
        if label.is_empty() {
            continue;
        }
        let label = fields::line("label", label, MAX_LABEL_BYTES)?;
        // That check counts characters. Labels name a run in an index, whose limit is in bytes.
        if label.len() > MAX_LABEL_BYTES {
            let rule = format!("have at most {MAX_LABEL_BYTES} bytes");
            return Err(BadField::Must("label", rule));
        }

        let Some((key, value)) = label.split_once('=') else {
            return Err(BadField::Label(label));
        };
        if key.trim().is_empty() {
            return Err(BadField::Label(label));
        }
        let value = value.trim();
        let earlier_value = labels.insert(key.trim().to_owned(), value.to_owned());
        if earlier_value.is_some_and(|earlier| earlier != value) {
            return Err(BadField::TwoValues(key.into()));
        }
    }

    if labels.len() > MAX_LABELS {
        return Err(BadField::TooManyLabels(MAX_LABELS));
    }
    Ok(labels)
}

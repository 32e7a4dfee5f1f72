//! What an uploader says about an upload, and its checks.

use std::collections::BTreeMap;

use serde::Deserialize;
use time::OffsetDateTime;
use utoipa::IntoParams;

use super::fields::{self, BadField};
use super::{Placement, Selection};
use crate::parity::ingest::build;
use crate::parity::{Merge, Platform, RunTags, Shard};

const MOST_LABELS: usize = 16;

/// A misspelt key is refused, since a lost `shard` or `partial` would give a false number.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// `backend/arch` or `backend/arch/variant`.
    #[param(example = "rocm/mi350")]
    pub platform: String,
    pub commit: String,
    /// The project's default branch unless given. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub branch: Vec<String>,
    /// Tells runs of one commit apart; made of the labels unless given.
    pub build: Option<String>,
    /// Puts `pr/N` before the build, which keeps the run off every trend.
    pub pull_request: Option<u64>,
    /// `key=value`. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub label: Vec<String>,
    /// The commit's time, in RFC 3339.
    pub time: Option<String>,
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
    /// For each test, the highest attempt that reports it decides. 1 unless given.
    #[param(minimum = 0)]
    pub attempt: Option<i64>,
    /// The tests' suite, or `@file` for each file's own name.
    pub suite: Option<String>,
    /// Keeps only the tests with this parameter, such as `numpy` in `test_fft[numpy]`, and takes it out of their names.
    pub select: Option<String>,
    /// The same for a regular expression that is found in the class or the name.
    pub select_regex: Option<String>,
    /// Which of a test's results counts where nothing shows whether one is a retry.
    #[param(inline)]
    pub merge: Option<Merge>,
    pub job_url: Option<String>,
    /// The elapsed time, where the files do not give it.
    #[param(minimum = 0)]
    pub wall_seconds: Option<f64>,
    /// The body's file name, for messages, for `suite=@file`, and for what PyTorch's zips say by their names.
    pub filename: Option<String>,
}

pub struct UploadRequest {
    pub platform: Platform,
    pub commit: String,
    pub build: String,
    pub tags: RunTags,
    pub placement: Placement,
    pub warnings: Vec<String>,
    pub filename: String,
}

impl UploadRequest {
    pub fn new(query: UploadQuery, now: OffsetDateTime) -> Result<Self, BadField> {
        let text =
            |field, value: &Option<String>| fields::optional_line(field, value.as_deref(), 250);
        let labels = labels(&query.label)?;
        let branches = query.branch.iter().filter_map(|name| {
            fields::optional_line("branch", Some(name.trim_start_matches("refs/heads/")), 250)
                .transpose()
        });
        let partial = match query
            .partial
            .as_deref()
            .map(str::to_ascii_lowercase)
            .as_deref()
        {
            None | Some("false" | "0" | "no") => false,
            Some("true" | "1" | "yes") => true,
            Some(_) => return Err(BadField::Must("partial", "be true or false".into())),
        };
        if query.attempt.is_some_and(|attempt| attempt < 0) {
            return Err(BadField::Must("attempt", "not be negative".into()));
        }
        if query
            .wall_seconds
            .is_some_and(|seconds| crate::formats::text::millis_of(seconds).is_none())
        {
            return Err(BadField::Must(
                "wall_seconds",
                "be a number of seconds, from 0 up to 49 days".into(),
            ));
        }
        let given = text("time", &query.time)?
            .map(|time| fields::time("time", &time))
            .transpose()?;
        let now = now.truncate_to_second();
        let is_future = given.is_some_and(|time| time > now + time::Duration::MINUTE);
        Ok(Self {
            platform: query.platform.parse()?,
            commit: fields::commit("commit", &query.commit)?,
            build: build::name(
                text("build", &query.build)?.as_deref(),
                &labels,
                query.pull_request,
            ),
            warnings: Vec::from_iter(
                is_future.then(|| {
                    "the commit's `time` lies in the future, and was clamped to now".into()
                }),
            ),
            tags: RunTags {
                // Without a time a commit has that of its first upload, which is now, and a repeat says the same.
                time: given.filter(|time| *time <= now),
                branches: branches.collect::<Result<_, _>>()?,
                base_commit: text("base_commit", &query.base_commit)?
                    .map(|commit| fields::commit("base_commit", &commit))
                    .transpose()?,
                labels,
                partial,
                uploads: Vec::new(),
            },
            placement: Placement {
                config: text("config", &query.config)?,
                job: text("job", &query.job)?,
                shard: query.shard,
                attempt: query.attempt,
                suite: text("suite", &query.suite)?,
                job_url: fields::url("job_url", query.job_url.as_deref())?,
                wall_seconds: query.wall_seconds,
                merge: query.merge,
                selection: Selection::new(query.select.as_deref(), query.select_regex.as_deref())?,
            },
            filename: fields::optional_line("filename", query.filename.as_deref(), 1000)?
                .unwrap_or_default(),
        })
    }
}

pub fn labels(given: &[String]) -> Result<BTreeMap<String, String>, BadField> {
    let mut labels = BTreeMap::new();
    for label in given.iter().filter(|label| !label.is_empty()) {
        let label = fields::line("label", label, 120)?;
        // Labels name a run in an index, whose entries are limited in bytes.
        if label.len() > 120 {
            return Err(BadField::Must("label", "have at most 120 bytes".into()));
        }
        let Some((key, value)) = label
            .split_once('=')
            .filter(|(key, _)| !key.trim().is_empty())
        else {
            return Err(BadField::Label(label));
        };
        if labels
            .insert(key.trim().to_owned(), value.trim().to_owned())
            .is_some_and(|other| other != value.trim())
        {
            return Err(BadField::TwoValues(key.into()));
        }
    }
    if labels.len() > MOST_LABELS {
        Err(BadField::TooManyLabels(MOST_LABELS))
    } else {
        Ok(labels)
    }
}

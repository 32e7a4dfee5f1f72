//! Writes a packed upload into its run, or recognizes it as a repeat.

use time::OffsetDateTime;

use super::merge::refresh_summary;
use super::messages::NewMessages;
use super::pack::PackedUpload;
use crate::formats::upload_request::UploadRequest;
use crate::parity::display::short_commit;
use crate::parity::ingest::build;
use crate::parity::{RunId, RunTags, UploadId};
use crate::report::ingest::Receipt;
use crate::service::{Error, ProjectState, Result};
use crate::store::uploads::UploadRow;
use crate::store::{self, Connection};

/// Where an upload ended up.
pub struct Written {
    pub run: RunId,
    /// For a repeat, the id of the earlier upload.
    pub upload: UploadId,
    pub is_repeat: bool,
    /// Whether this upload or an earlier one put the run on the default branch.
    pub is_on_default_branch: bool,
}

/// Adds the upload to its run, and publishes the run. Any warnings are added to `receipt`.
pub async fn write(
    db: &mut Connection,
    project: &ProjectState,
    request: &UploadRequest,
    packed: PackedUpload,
    messages: &NewMessages,
    receipt: &mut Receipt,
) -> Result<Written> {
    let commit = full_commit(project, &request.commit);
    let run = open_run(db, project, request, &commit).await?;
    let mut uploads = store::uploads::of_run(db, run).await?;
    let tags = tags_of_upload(project, request, &packed);
    receipt.warnings.extend(label_conflict(&uploads, &tags));

    let digest = packed.digest.as_bytes();
    let mut merged = None;
    let repeated = find_repeated(&mut uploads, digest, &tags);
    let is_repeat = repeated.is_some();
    let upload = if let Some(earlier) = repeated {
        record_repeat(db, project, earlier, &tags, receipt).await?;
        earlier.id
    } else {
        let added = store::uploads::add(db, run, digest, &tags, receipt).await?;
        for part in &packed.parts {
            store::results::add_part(db, added.id, &part.info, &part.blocks).await?;
        }
        messages.store_packs(db, project.id).await?;

        // If no other upload counts, the merge of this one is that of the whole run.
        if uploads.iter().all(UploadRow::is_void) {
            merged = Some(packed.merged);
        }
        let id = added.id;
        uploads.push(added);
        id
    };

    let merge_warnings = refresh_summary(db, project, run, &uploads, merged).await?;
    receipt.warnings.extend(merge_warnings);
    let earlier_time =
        store::runs::update_commit_time(db, project.id, &commit, project.now()).await?;
    if let (Some(earlier), Some(given)) = (earlier_time, request.tags.time) {
        receipt
            .warnings
            .extend(time_conflict(&commit, earlier, given));
    }

    let default_branch = &project.settings.default_branch;
    let names_default_branch = uploads
        .iter()
        .any(|upload| upload.tags.branches.contains(default_branch));
    let is_pull_request = build::pull_request_of(&request.build).is_some();
    Ok(Written {
        run,
        upload,
        is_repeat,
        is_on_default_branch: names_default_branch && !is_pull_request,
    })
}

/// Returns the name under which the project has this commit already, if it has.
///
/// Either hash may be shortened. An exact match is preferred, and then the longest.
fn full_commit(project: &ProjectState, commit: &str) -> String {
    project
        .platforms
        .iter()
        .flat_map(|info| project.timeline.runs_at(&info.platform, commit))
        .map(|run| run.commit.as_str())
        .max_by_key(|known| (*known == commit, known.len()))
        .unwrap_or(commit)
        .to_owned()
}

/// Finds or creates the upload's run, and locks it. Fails if the run has been pruned.
async fn open_run(
    db: &mut Connection,
    project: &ProjectState,
    request: &UploadRequest,
    commit: &str,
) -> Result<RunId> {
    let platform = store::projects::platform_id(db, project.id, &request.platform).await?;
    let run = store::runs::open(db, project.id, platform, commit, &request.build).await?;
    let is_pruned = store::runs::lock(db, run).await?;
    if is_pruned {
        return Err(Error::Conflict(format!(
            "run {run} was pruned and takes no more uploads; give another `build`"
        )));
    }
    Ok(run)
}

/// Returns the upload's tags. It is on the default branch, unless it says where else it is.
fn tags_of_upload(
    project: &ProjectState,
    request: &UploadRequest,
    packed: &PackedUpload,
) -> RunTags {
    let mut tags = request.tags.clone();
    let is_pull_request = build::pull_request_of(&request.build).is_some();
    if tags.branches.is_empty() && !is_pull_request && !request.no_branch {
        tags.branches.push(project.settings.default_branch.clone());
    }

    let tested = request.tested(last_reported_time(packed));
    tags.first_tested = Some(tested);
    tags.last_tested = Some(tested);
    tags
}

/// Returns the time at which the upload's last tests ended, if its files say.
fn last_reported_time(packed: &PackedUpload) -> Option<OffsetDateTime> {
    let spans = packed
        .parts
        .iter()
        .filter_map(|part| part.info.findings.span);
    let end_millis = spans.map(|span| span.end).max()?;
    OffsetDateTime::UNIX_EPOCH.checked_add(time::Duration::milliseconds(end_millis))
}

/// Returns the earlier upload that a new one repeats. One that counts is preferred to a void one.
///
/// A void upload that is sent again with another time or branch is being corrected, not repeated.
fn find_repeated<'a>(
    uploads: &'a mut [UploadRow],
    digest: &[u8],
    tags: &RunTags,
) -> Option<&'a mut UploadRow> {
    uploads
        .iter_mut()
        .filter(|upload| upload.digest == digest)
        .filter(|upload| !upload.is_void() || upload.tags.include(tags))
        .min_by_key(|upload| upload.is_void())
}

/// Adds a repeat's tags to the earlier upload.
async fn record_repeat(
    db: &mut Connection,
    project: &ProjectState,
    earlier: &mut UploadRow,
    tags: &RunTags,
    receipt: &mut Receipt,
) -> Result<()> {
    earlier.tags = RunTags::merged([&earlier.tags, tags], &project.settings.default_branch);
    // Sending old results again does not make them fresh.
    earlier.tags.last_tested = earlier.tags.first_tested;
    store::uploads::set_tags(db, earlier.id, &earlier.tags).await?;
    if earlier.is_void() {
        let id = earlier.id;
        let warning = format!("this repeats upload {id}, which is void and stays so");
        receipt.warnings.push(warning);
    }
    Ok(())
}

/// Returns a warning if an earlier upload of the run gave a label another value.
///
/// The results of two drivers would then merge, and one's pass could hide the other's failure.
fn label_conflict(uploads: &[UploadRow], tags: &RunTags) -> Option<String> {
    for upload in uploads.iter().filter(|upload| !upload.is_void()) {
        for (key, value) in &upload.tags.labels {
            if tags.labels.get(key).is_some_and(|new| new != value) {
                return Some(format!(
                    "the run has results of {key}={value} already, and merges these with them; \
                     give another `build`"
                ));
            }
        }
    }
    None
}

/// Returns a warning if two uploads gave a commit times that are more than a second apart.
fn time_conflict(commit: &str, earlier: OffsetDateTime, given: OffsetDateTime) -> Option<String> {
    if (earlier - given).abs() <= time::Duration::SECOND {
        return None;
    }
    let commit = short_commit(commit);
    Some(format!(
        "commit {commit} was given two times; the earliest counts, and one from the default \
         branch before any other"
    ))
}

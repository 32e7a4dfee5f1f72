//! An upload, from its files to its commit.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use time::OffsetDateTime;

use super::catalog;
use super::merge::{Merged, refresh_summary};
use super::messages::NewMessages;
use crate::formats::input::Input;
use crate::formats::upload_request::UploadRequest;
use crate::formats::{self, Placement, Reading};
use crate::parity::display::short_commit;
use crate::parity::ingest::build;
use crate::parity::ingest::part::UNNAMED_FILE;
use crate::parity::{Catalog, MessageKey, Outcome, Part, Results, RunId, RunTags, UploadId};
use crate::report::admin::Scope;
use crate::report::ingest::{Receipt, Uploaded};
use crate::service::shared::blocking;
use crate::service::{Access, Error, ProjectState, Result};
use crate::store::results::PackedPart;
use crate::store::uploads::UploadRow;
use crate::store::{self, Connection, block};

/// An upload that is ready to be written.
struct Packed {
    parts: Vec<PackedPart>,
    digest: blake3::Hash,
    /// Of a run that would hold this upload alone.
    merged: Merged,
}

pub async fn ingest(
    access: &Access,
    request: UploadRequest,
    inputs: Vec<Input>,
) -> Result<Uploaded> {
    // Checked here too, so that a refused caller never waits for a permit.
    access.require(Scope::Upload)?;
    let permit = Arc::clone(&access.service.ingesting)
        .acquire_owned()
        .await
        .map_err(Error::internal)?;
    // In a task of its own, so that a client that hangs up cannot free the permit while the work goes on.
    let access = access.clone();
    let task =
        tokio::spawn(async move { (read_and_store(&access, request, inputs).await, permit).0 });
    task.await.map_err(Error::internal)?
}

async fn read_and_store(
    access: &Access,
    request: UploadRequest,
    inputs: Vec<Input>,
) -> Result<Uploaded> {
    let writer = access.require(Scope::Upload)?;
    let Access {
        project, service, ..
    } = access;
    let known = catalog::current(service, project).await?;
    let catalog = known.clone();
    let placement = request.placement.clone();
    let limits = Arc::clone(&service.limits);
    let reading = blocking(move || formats::read(&inputs, &placement, catalog, &limits)).await??;
    let wants_names = request.placement.suite.as_deref() == Some(formats::SUITE_FROM_FILE);
    if wants_names && reading.files.iter().any(|file| file.path == UNNAMED_FILE) {
        let why = "`suite=@file` needs the file's name; add `filename=`, or send it with curl -F";
        return Err(Error::Invalid(why.into()));
    }
    let Reading {
        catalog,
        parts,
        messages,
        files,
        ignored_files,
        warnings,
    } = catalog::register(access, reading, &known).await?;
    drop(known);
    let mut transaction = writer.begin().await?;
    let known = store::messages::known(&mut transaction, project.id, &messages).await?;
    let (new_messages, parts) =
        blocking(move || (NewMessages::new(messages, &known, &parts), parts)).await?;
    let mut new_messages = new_messages?;
    let new_keys = new_messages
        .store_rows(&mut transaction, project.id)
        .await?;
    let placement = request.placement.clone();
    let packed = blocking(move || pack(&parts, &new_keys, &catalog, &placement)).await??;
    let counts = packed.merged.summary.counts();
    let warnings = [request.warnings.clone(), warnings].concat();
    let file_count = files.len() as u64;
    let mut receipt = Receipt {
        uploaded: writer.stamp(None)?,
        counts,
        file_count,
        passed_over: ignored_files,
        warnings,
    };

    let (run, upload, duplicate) = write(
        &mut transaction,
        project,
        &request,
        packed,
        &new_messages,
        &mut receipt,
    )
    .await?;
    let project = writer.commit(transaction).await?.project;
    metrics::counter!("onpar_uploads_total", "duplicate" => duplicate.to_string()).increment(1);
    metrics::counter!("onpar_results_total").increment(counts.tests().into());

    let stored = project.run(run)?;
    let incomplete_because = project
        .timeline
        .incomplete_because(stored, project.timeline.role(stored))
        .to_vec();
    receipt.warnings.extend(
        project
            .default_branch_warning()
            .filter(|_| !stored.is_pull_request()),
    );
    let run_counts = stored.summary.counts();
    let had_results = run_counts.tests() == counts.tests() && run_counts.skipped < counts.skipped;
    if had_results
        && !duplicate
        && request.placement.attempt.is_none()
        && request.placement.shard.is_none()
    {
        let text = "the run has results for tests that this upload skips, and keeps them; a higher `attempt` replaces them";
        receipt.warnings.push(text.into());
    }
    Ok(Uploaded {
        upload,
        run,
        url: String::new(),
        duplicate,
        counts,
        run_counts,
        complete: incomplete_because.is_empty(),
        incomplete_because,
        warnings: receipt.warnings,
        file_count,
        passed_over: ignored_files,
    })
}

/// Returns the run, the upload, and whether it is a repeat.
async fn write(
    db: &mut Connection,
    project: &ProjectState,
    request: &UploadRequest,
    packed: Packed,
    messages: &NewMessages,
    receipt: &mut Receipt,
) -> Result<(RunId, UploadId, bool)> {
    let platform = store::projects::platform_id(db, project.id, &request.platform).await?;
    let commit = full_commit(project, &request.commit);
    let run = store::runs::open(db, project.id, platform, &commit, &request.build).await?;
    if store::runs::lock(db, run).await? {
        return Err(Error::Conflict(format!(
            "run {run} was pruned and takes no more uploads; give another `build`"
        )));
    }
    let mut tags = request.tags.clone();
    if tags.branches.is_empty() && build::pull_request_of(&request.build).is_none() {
        tags.branches.push(project.settings.default_branch.clone());
    }
    let mut uploads = store::uploads::of_run(db, run).await?;
    receipt.warnings.extend(label_conflict(&uploads, &tags));
    // A void upload that is sent again with another time or branch is a correction, not a duplicate.
    let repeats = uploads
        .iter_mut()
        .filter(|upload| upload.digest == packed.digest.as_bytes());
    let repeat = repeats
        .filter(|upload| upload.voided.is_none() || upload.tags.include(&tags))
        .min_by_key(|upload| upload.voided.is_some());
    let (upload, duplicate, merged) = if let Some(earlier) = repeat {
        earlier.tags = RunTags::merged([&earlier.tags, &tags]);
        store::uploads::set_tags(db, earlier.id, &earlier.tags).await?;
        if earlier.voided.is_some() {
            receipt.warnings.push(format!(
                "this repeats upload {}, which is void and stays so",
                earlier.id
            ));
        }
        (earlier.id, true, None)
    } else {
        let added = store::uploads::add(db, run, packed.digest.as_bytes(), &tags, receipt).await?;
        store::results::add(db, added.id, &packed.parts).await?;
        messages.store_packs(db, project.id).await?;
        let id = added.id;
        let is_alone = uploads.iter().all(|upload| upload.voided.is_some());
        uploads.push(added);
        (id, false, is_alone.then_some(packed.merged))
    };
    receipt
        .warnings
        .extend(refresh_summary(db, project, run, &uploads, merged).await?);
    let earlier = store::runs::date_commit(db, project.id, &commit, project.now()).await?;
    receipt
        .warnings
        .extend(time_conflict(&commit, earlier, request.tags.time));
    Ok((run, upload, duplicate))
}

/// Expands a short hash if the project already has the commit under a longer one.
fn full_commit(project: &ProjectState, commit: &str) -> String {
    let runs = project
        .platforms
        .iter()
        .flat_map(|row| project.timeline.runs_at(&row.platform, commit));
    let best = runs
        .map(|run| run.commit.as_str())
        .max_by_key(|known| (*known == commit, known.len()));
    best.unwrap_or(commit).to_owned()
}

/// Under one `build`, the results of two drivers would merge, and one's pass would hide the other's failure.
fn label_conflict(uploads: &[UploadRow], tags: &RunTags) -> Option<String> {
    let mut earlier = uploads
        .iter()
        .filter(|upload| upload.voided.is_none())
        .flat_map(|upload| &upload.tags.labels);
    let (key, value) =
        earlier.find(|(key, value)| tags.labels.get(*key).is_some_and(|new| new != *value))?;
    Some(format!(
        "the run has results of {key}={value} already, and merges these with them; give another `build`"
    ))
}

fn time_conflict(
    commit: &str,
    earlier: Option<OffsetDateTime>,
    given: Option<OffsetDateTime>,
) -> Option<String> {
    let (earlier, given) = earlier.zip(given)?;
    let kept = earlier.min(given);
    let commit = short_commit(commit);
    ((earlier - given).abs() > time::Duration::SECOND).then(|| {
        format!(
            "commit {commit} was given two times; the earlier, on {}, counts",
            kept.date()
        )
    })
}

fn pack(
    parts: &[Part],
    new_keys: &HashMap<MessageKey, MessageKey>,
    catalog: &Catalog,
    placement: &Placement,
) -> store::Result<Packed> {
    let encode = |part: &Part| {
        let mut results = Cow::Borrowed(&part.results);
        if !new_keys.is_empty() {
            for (_, Outcome { message, .. }) in results.to_mut() {
                *message = *new_keys.get(message).unwrap_or(message);
            }
        }
        Ok(PackedPart {
            upload: UploadId(0),
            info: part.into(),
            blocks: block::encode(&results, &part.details)?,
        })
    };
    let (packed, merged) = rayon::join(
        || {
            parts
                .par_iter()
                .map(encode)
                .collect::<store::Result<Vec<_>>>()
        },
        || Merged::of(&Results::from_parts(parts, catalog), catalog),
    );
    let mut digest = blake3::Hasher::new();
    for of_part in parts.par_iter().map(Part::digest).collect::<Vec<_>>() {
        digest.update(of_part.as_bytes());
    }
    // With another selection or choice, the same results are no repeat.
    digest.update(
        placement
            .selection
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
            .as_bytes(),
    );
    digest.update(placement.merge.map_or("", <&str>::from).as_bytes());
    Ok(Packed {
        parts: packed?,
        digest: digest.finalize(),
        merged,
    })
}

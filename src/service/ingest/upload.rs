//! Takes an upload from its files to the answer: it reads them, packs the results and writes those.

use std::sync::Arc;

use super::catalog;
use super::messages::NewMessages;
use super::pack::{PackedUpload, pack};
use super::write::{Written, write};
use crate::formats::input::Input;
use crate::formats::upload_request::UploadRequest;
use crate::formats::{self, Placement, Reading};
use crate::parity::ingest::part::UNNAMED_FILE;
use crate::parity::{Counts, ProjectId};
use crate::report::admin::Scope;
use crate::report::ingest::{Receipt, Uploaded};
use crate::service::shared::blocking;
use crate::service::{Access, Error, ProjectState, Result};
use crate::store::{self, Connection};

/// Reads and stores an upload. It waits while too many others are being read.
pub async fn ingest(
    access: &Access,
    request: UploadRequest,
    inputs: Vec<Input>,
) -> Result<Uploaded> {
    // The scope is checked here too, so that a caller who will be refused never waits.
    access.require(Scope::Upload)?;
    let permit = Arc::clone(&access.service.ingesting)
        .acquire_owned()
        .await
        .map_err(Error::internal)?;

    // The work goes on if the client hangs up, so a task of its own must hold the permit.
    let access = access.clone();
    let task = tokio::spawn(async move {
        let _permit = permit;
        read_and_store(&access, request, inputs).await
    });
    task.await.map_err(Error::internal)?
}

async fn read_and_store(
    access: &Access,
    request: UploadRequest,
    inputs: Vec<Input>,
) -> Result<Uploaded> {
    let writer = access.require(Scope::Upload)?;
    let project = &access.project;

    let reading = read(access, &request.placement, inputs).await?;
    let file_count = reading.files.len() as u64;
    let passed_over = reading.ignored_files;
    let warnings = [request.warnings.as_slice(), &reading.warnings].concat();

    let mut transaction = writer.begin().await?;
    let (packed, messages) =
        prepare(&mut transaction, project.id, reading, &request.placement).await?;
    let mut receipt = Receipt {
        uploaded: writer.stamp(None)?,
        counts: packed.merged.summary.counts(),
        file_count,
        passed_over,
        warnings,
    };
    let written = write(
        &mut transaction,
        project,
        &request,
        packed,
        &messages,
        &mut receipt,
    )
    .await?;
    if written.is_on_default_branch {
        access
            .caller
            .check_may_write_branch(&project.settings.default_branch)?;
    }
    let updated_project = writer.commit(transaction).await?.project;

    let duplicate = written.is_repeat.to_string();
    metrics::counter!("onpar_uploads_total", "duplicate" => duplicate).increment(1);
    metrics::counter!("onpar_results_total").increment(receipt.counts.tests().into());
    answer(&updated_project, &request.placement, &written, receipt)
}

/// Reads the files, and stores the names of any new tests.
async fn read(access: &Access, placement: &Placement, inputs: Vec<Input>) -> Result<Reading> {
    let known = catalog::current(&access.service, &access.project).await?;
    let reading = {
        let catalog = known.clone();
        let placement = placement.clone();
        let limits = Arc::clone(&access.service.limits);
        blocking(move || formats::read(&inputs, &placement, catalog, &limits)).await??
    };

    let needs_file_names = placement.suite.as_deref() == Some(formats::SUITE_FROM_FILE);
    if needs_file_names && reading.files.iter().any(|file| file.path == UNNAMED_FILE) {
        let why = "`suite=@file` needs the file's name; add `filename=`, or send it with curl -F";
        return Err(Error::Invalid(why.into()));
    }
    catalog::register(access, reading, &known).await
}

/// Does all that needs no lock on the run: it stores the messages' rows, and packs the results.
async fn prepare(
    db: &mut Connection,
    project: ProjectId,
    reading: Reading,
    placement: &Placement,
) -> Result<(PackedUpload, NewMessages)> {
    let Reading {
        catalog,
        parts,
        messages,
        ..
    } = reading;
    let parts = Arc::new(parts);

    let known = store::messages::known(db, project, &messages).await?;
    let mut messages = {
        let parts = Arc::clone(&parts);
        blocking(move || NewMessages::new(messages, &known, &parts)).await??
    };
    messages.store_rows(db, project).await?;
    let new_keys = messages.reserve_packs(db).await?;

    let placement = placement.clone();
    let packed = blocking(move || pack(&parts, &new_keys, &catalog, &placement)).await??;
    Ok((packed, messages))
}

/// Describes the upload and its run. `project` must have the upload already.
fn answer(
    project: &ProjectState,
    placement: &Placement,
    written: &Written,
    receipt: Receipt,
) -> Result<Uploaded> {
    let run = project.run(written.run)?;
    let run_counts = run.summary.counts();
    let role = project.timeline.role(run);
    let incomplete_because = project.timeline.incomplete_because(run, role).to_vec();

    let mut warnings = receipt.warnings;
    if run.is_branch_run() {
        warnings.extend(project.default_branch_warning());
    } else if !run.is_pull_request() && !run.is_void() {
        warnings.push(no_branch_warning(project));
    }
    if !written.is_repeat {
        warnings.extend(ignored_skips_warning(placement, receipt.counts, run_counts));
    }

    Ok(Uploaded {
        upload: written.upload,
        run: written.run,
        url: String::new(),
        duplicate: written.is_repeat,
        counts: receipt.counts,
        run_counts,
        complete: incomplete_because.is_empty(),
        incomplete_because,
        warnings,
        file_count: receipt.file_count,
        passed_over: receipt.passed_over,
    })
}

fn no_branch_warning(project: &ProjectState) -> String {
    let default_branch = &project.settings.default_branch;
    format!(
        "nothing shows that the commit is on {default_branch}, so the run is on no trend; \
         to place it, upload it again with --branch NAME or --pull-request N \
         (in the API, `branch` or `pull_request`)"
    )
}

/// Returns a warning if the upload looks meant to replace the run's results, but its skips do not.
fn ignored_skips_warning(placement: &Placement, upload: Counts, run: Counts) -> Option<String> {
    if placement.attempt.is_some() || placement.shard.is_some() || placement.job.is_some() {
        return None;
    }
    let has_all_tests = upload.tests() == run.tests();
    if !has_all_tests || upload.skipped <= run.skipped {
        return None;
    }
    let warning = "the run has results for tests that this upload skips, and keeps them; \
                   a higher `attempt` replaces them";
    Some(warning.into())
}

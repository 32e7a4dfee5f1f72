//! Generated history, so that every page has something to show.
//!
//! It goes through the real ingest path.

mod arrays;
mod kernels;
mod tensors;

use std::io::Write;
use std::sync::Arc;

use time::Duration;
use time::format_description::well_known::Rfc3339;

use super::admin::projects;
use super::ingest::upload;
use super::{Access, Caller, Error, Result, Service};
use crate::formats::input::{Content, FileRange, Input};
use crate::formats::upload_request::{UploadQuery, UploadRequest};
use crate::parity::stable_hash;
use crate::report::projects::NewProject;

const COMMIT_HEX_DIGITS: usize = 40;

/// A generated file to upload.
struct DemoFile {
    name: String,
    text: String,
}

impl DemoFile {
    fn new(name: &str, text: String) -> Self {
        let name = name.to_owned();
        Self { name, text }
    }
}

/// Creates the three demo projects. It does nothing to a database that has a project.
pub async fn fill(service: &Service) -> Result<()> {
    if !Access::all(service, &Caller::Admin).await?.is_empty() {
        tracing::info!("the database is not empty, so no demo data is added");
        return Ok(());
    }
    tracing::info!("generating demo data");

    let about = "a tensor library ported from CUDA to ROCm";
    let project = create(service, "demo", "cuda/h100", about).await?;
    tensors::fill(project).await?;

    let about = "an array library built for two versions of Python, whose suite became smaller";
    let project = create(service, "demo-arrays", "cuda/a100", about).await?;
    arrays::fill(project).await?;

    let about = "a CTest suite run in sequence and in parallel";
    let project = create(service, "demo-kernels", "rocm/gfx942/j1", about).await?;
    kernels::fill(project).await
}

async fn create(service: &Service, name: &str, baseline: &str, about: &str) -> Result<Access> {
    let new = NewProject {
        name: name.into(),
        baseline: baseline.parse().map_err(Error::internal)?,
        private: Some(false),
        default_branch: None,
        description: Some(format!("Generated demo data: {about}")),
        repository: None,
    };
    projects::create(service, Caller::Admin, None, new).await
}

/// Returns a number from 0 up to 1 that depends only on its name.
///
/// It stands in for a random number, so that the demo is the same on every machine.
fn chance(name: std::fmt::Arguments<'_>) -> f64 {
    let hash = stable_hash(name.to_string().as_bytes());
    // Keep only as many of the hash's bits as a float holds exactly.
    let kept_bits = f64::MANTISSA_DIGITS;
    let numerator = hash >> (u64::BITS - kept_bits);
    numerator as f64 / 2_u64.pow(kept_bits) as f64
}

/// Returns the made-up hash of that night's commit.
fn commit(days_ago: u32) -> String {
    blake3::hash(&days_ago.to_le_bytes()).to_hex()[..COMMIT_HEX_DIGITS].to_owned()
}

/// Uploads the files as the platform's nightly run of some days ago.
async fn upload_night(
    access: &Access,
    platform: &str,
    days_ago: u32,
    labels: Vec<String>,
    files: Vec<DemoFile>,
) -> Result<()> {
    let now = access.project.now();
    let last_night = now.truncate_to_hour() - Duration::hours(3);
    let commit_time = last_night - Duration::days(days_ago.into());
    let job = stable_hash(format!("{platform}{days_ago}").as_bytes()) % 100_000;
    let query = UploadQuery {
        platform: platform.into(),
        commit: commit(days_ago),
        time: commit_time.format(&Rfc3339).ok(),
        job_url: Some(format!("https://ci.example.com/jobs/{job}")),
        label: labels,
        ..UploadQuery::default()
    };

    let request = UploadRequest::new(query, now)?;
    upload::ingest(access, request, inputs(files)?).await?;
    Ok(())
}

/// Writes the files one after another to a temporary file, as an upload's body would be.
fn inputs(files: Vec<DemoFile>) -> Result<Vec<Input>> {
    let scratch = Arc::new(tempfile::tempfile().map_err(Error::scratch)?);
    let mut inputs = Vec::new();
    let mut start = 0;
    for file in files {
        scratch
            .as_ref()
            .write_all(file.text.as_bytes())
            .map_err(Error::scratch)?;
        let length = file.text.len() as u64;
        let range = FileRange::new(Arc::clone(&scratch), start, length);
        inputs.push(Input {
            name: file.name,
            content: Content::FileRange(range),
        });
        start += length;
    }
    Ok(inputs)
}

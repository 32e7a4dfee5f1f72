//! Generated history, so that every page has something to show. It goes through the real ingest path.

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

/// Does nothing to a database that has a project.
pub async fn fill(service: &Service) -> Result<()> {
    if !Access::all(service, &Caller::Admin).await?.is_empty() {
        tracing::info!("the database is not empty, so no demo data is added");
        return Ok(());
    }
    tracing::info!("generating demo data");
    tensors::fill(
        create(
            service,
            "demo",
            "cuda/h100",
            "a tensor library ported from CUDA to ROCm",
        )
        .await?,
    )
    .await?;
    let about = "an array library built for two versions of Python, whose suite became smaller";
    arrays::fill(create(service, "demo-arrays", "cuda/a100", about).await?).await?;
    let about = "a CTest suite run in sequence and in parallel";
    kernels::fill(create(service, "demo-kernels", "rocm/gfx942/j1", about).await?).await
}

async fn create(service: &Service, name: &str, baseline: &str, about: &str) -> Result<Access> {
    let new = NewProject {
        name: name.into(),
        baseline: baseline.parse().map_err(Error::internal)?,
        private: None,
        default_branch: None,
        description: Some(format!("Generated demo data: {about}")),
        repository: None,
    };
    projects::create(service, Caller::Admin, None, new).await
}

/// A number from 0 up to 1 that depends only on its name, so the demo is the same on every machine.
fn chance(name: std::fmt::Arguments<'_>) -> f64 {
    (stable_hash(name.to_string().as_bytes()) >> 11) as f64 / (1_u64 << 53) as f64
}

fn commit(days_ago: u32) -> String {
    blake3::hash(&days_ago.to_le_bytes()).to_hex()[..40].to_owned()
}

/// Uploads the files as the platform's nightly run of some days ago.
async fn upload_night(
    access: &Access,
    platform: &str,
    days_ago: u32,
    label: Vec<String>,
    files: Vec<(String, String)>,
) -> Result<()> {
    let now = access.project.now();
    let time = (now.truncate_to_hour() - Duration::hours(3 + 24 * i64::from(days_ago)))
        .format(&Rfc3339)
        .ok();
    let job = stable_hash(format!("{platform}{days_ago}").as_bytes()) % 100_000;
    let job_url = Some(format!("https://ci.example.com/jobs/{job}"));
    let commit = commit(days_ago);
    let query = UploadQuery {
        platform: platform.into(),
        commit,
        time,
        job_url,
        label,
        ..UploadQuery::default()
    };
    upload::ingest(access, UploadRequest::new(query, now)?, inputs(files)?)
        .await
        .map(drop)
}

fn inputs(files: Vec<(String, String)>) -> Result<Vec<Input>> {
    let file = Arc::new(tempfile::tempfile().map_err(Error::scratch)?);
    let mut start = 0;
    let input = |(name, text): (String, String)| {
        (&*file)
            .write_all(text.as_bytes())
            .map_err(Error::scratch)?;
        let range = FileRange::new(Arc::clone(&file), start, text.len() as u64);
        start += text.len() as u64;
        Ok(Input {
            name,
            content: Content::FileRange(range),
        })
    };
    files.into_iter().map(input).collect()
}

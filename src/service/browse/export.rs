//! Comparisons as files, in the forms that the ROCm team's scripts wrote.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use crate::formats::fields;
use crate::parity::{Pairing, Platform};
use crate::report::csv::{self, Export};
use crate::report::{Study, summary};
use crate::service::compare::choose::{self, PairQuery};
use crate::service::{Error, Gaps, ProjectState, Result};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SideNames {
    /// The baseline's name in the columns. Default: its backend.
    pub baseline_name: Option<String>,
    /// The target's name in the columns. Default: its backend.
    pub target_name: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SummaryQuery {
    /// Default: each platform's newest run.
    pub commit: Option<String>,
    /// May be repeated. Default: every platform.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. By default, each series has a column.
    pub series: Option<String>,
    /// Adds the ROCm scripts' Agree and Disagree, which leave out failures.
    pub rocm_figures: Option<bool>,
}

/// Which of the two CSV files to write.
#[derive(Clone, Copy)]
pub enum Sheet {
    Status,
    Timing,
}

impl SideNames {
    /// Returns the baseline's name and the target's, which must differ.
    fn of(&self, pairing: &Pairing) -> Result<[String; 2]> {
        let mut default_baseline = pairing.baseline.platform.backend();
        let mut default_target = pairing.target.platform.backend();
        if default_baseline == default_target {
            default_baseline = "baseline";
            default_target = "target";
        }

        let baseline = match &self.baseline_name {
            Some(name) => fields::slug("baseline_name", name)?,
            None => default_baseline.to_owned(),
        };
        let target = match &self.target_name {
            Some(name) => fields::slug("target_name", name)?,
            None => default_target.to_owned(),
        };
        if baseline == target {
            return Err(Error::Invalid(format!(
                "both sides would be called {baseline}; name them apart"
            )));
        }
        Ok([baseline, target])
    }
}

/// Reads all that an export of this comparison can show.
async fn study(gaps: &Gaps, pairing: &Pairing) -> Result<Study> {
    let of_baseline = gaps.results.messages_of(&pairing.baseline).await?;
    let of_target = gaps.results.messages_of(&pairing.target).await?;
    let mut messages = Arc::unwrap_or_clone(of_baseline);
    messages.absorb(Arc::unwrap_or_clone(of_target));

    Ok(Study {
        comparison: gaps.comparisons.compare(pairing).await?,
        pair: gaps.comparisons.pair(pairing).await?,
        explained: gaps.explained(pairing).await?,
        messages: Arc::new(messages),
        repository: gaps.project.settings.repository.clone(),
    })
}

/// Returns a CSV file's name, and the function that writes its content.
pub async fn csv(
    gaps: &Gaps,
    pairing: &Pairing,
    sheet: Sheet,
    names: &SideNames,
) -> Result<(String, Export)> {
    let names = names.of(pairing)?;
    let study = study(gaps, pairing).await?;

    let kind = match sheet {
        Sheet::Status => "status",
        Sheet::Timing => "timing",
    };
    // The columns are fixed, so the warning goes in the file's name.
    let warning = if study.comparison.complete {
        ""
    } else {
        "-INCOMPLETE"
    };
    let file_name = format!("{}-{kind}{warning}.csv", pairing.target.platform);

    let export: Export = Box::new(move |out| match sheet {
        Sheet::Status => csv::statuses(&study, &names, out),
        Sheet::Timing => csv::timing(&study, &names, out),
    });
    Ok((file_name, export))
}

/// Returns the architectures side by side, as Markdown.
pub async fn summary(gaps: &Gaps, query: &SummaryQuery) -> Result<String> {
    let mut studies = Vec::new();
    let mut why_absent = Vec::new();
    for column in summary_columns(&gaps.project, query)? {
        match choose::pairing(&gaps.project, &column) {
            Ok(pairing) => studies.push(study(gaps, &pairing).await?),
            Err(why) => why_absent.push(why.to_string()),
        }
    }
    why_absent.dedup();

    if studies.is_empty() {
        let why = if why_absent.is_empty() {
            "no platform has a comparison yet".into()
        } else {
            why_absent.join("; ")
        };
        return Err(Error::NotFound(why));
    }

    let with_rocm_figures = query.rocm_figures == Some(true);
    gaps.service
        .compute(move || summary::markdown(&studies, &why_absent, with_rocm_figures))
        .await
}

/// Returns a query for each platform and series that the summary should show.
fn summary_columns(project: &ProjectState, query: &SummaryQuery) -> Result<Vec<PairQuery>> {
    let mut platforms = Vec::new();
    for name in &query.platform {
        platforms.push(project.platform(name)?);
    }
    if platforms.is_empty() {
        platforms = project.targets();
    }

    let mut columns = Vec::new();
    for platform in platforms {
        let of_platform = PairQuery {
            platform: Some(platform),
            commit: query.commit.clone(),
            series: query.series.clone(),
            ..PairQuery::default()
        };
        columns.extend(choose::each_series(project, &of_platform));
    }
    Ok(columns)
}

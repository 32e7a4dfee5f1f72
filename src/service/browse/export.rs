//! Comparisons as files, in the forms that the ROCm team's scripts wrote.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use crate::formats::fields;
use crate::parity::{Pairing, Platform};
use crate::report::csv::{self, Export};
use crate::report::{Study, summary};
use crate::service::compare::choose::{self, PairQuery};
use crate::service::{Error, Gaps, Result};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SideNames {
    /// The baseline's name in the columns; its backend unless given.
    pub baseline_name: Option<String>,
    /// The target's name in the columns; its backend unless given.
    pub target_name: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SummaryQuery {
    /// Each platform's newest run unless given.
    pub commit: Option<String>,
    /// Every platform unless given. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. By default, each series has a column.
    pub series: Option<String>,
    /// Adds the ROCm scripts' Agree and Disagree, which leave out failures.
    pub rocm_figures: Option<bool>,
}

#[derive(Clone, Copy)]
pub enum Sheet {
    Status,
    Timing,
}

impl SideNames {
    fn of(&self, pairing: &Pairing) -> Result<[String; 2]> {
        let backends = [
            pairing.baseline.platform.backend(),
            pairing.target.platform.backend(),
        ];
        let [baseline, target] = if backends[0] == backends[1] {
            ["baseline", "target"]
        } else {
            backends
        };
        let name = |field, given: &Option<String>, usual: &str| {
            given
                .as_ref()
                .map_or(Ok(usual.to_owned()), |name| fields::slug(field, name))
        };
        let baseline = name("baseline_name", &self.baseline_name, baseline)?;
        let target = name("target_name", &self.target_name, target)?;
        if baseline == target {
            return Err(Error::Invalid(format!(
                "both sides would be called {baseline}; name them apart"
            )));
        }
        Ok([baseline, target])
    }
}

async fn study(gaps: &Gaps, pairing: &Pairing) -> Result<Study> {
    let mut messages = (*gaps.results.messages_of(&pairing.baseline).await?).clone();
    messages.absorb((*gaps.results.messages_of(&pairing.target).await?).clone());
    Ok(Study {
        comparison: gaps.comparisons.compare(pairing).await?,
        pair: gaps.comparisons.pair(pairing).await?,
        explained: gaps.explained(pairing).await?,
        messages: Arc::new(messages),
        repository: gaps.project.settings.repository.clone(),
    })
}

/// Returns the file's name and its content.
pub async fn csv(
    gaps: &Gaps,
    pairing: &Pairing,
    sheet: Sheet,
    names: &SideNames,
) -> Result<(String, Export)> {
    let names = names.of(pairing)?;
    let study = study(gaps, pairing).await?;
    // The columns are fixed, so the warning goes in the file's name.
    let mark = if study.comparison.complete {
        ""
    } else {
        "-INCOMPLETE"
    };
    let (kind, export): (_, Export) = match sheet {
        Sheet::Status => (
            "status",
            Box::new(move |out| csv::statuses(&study, &names, out)),
        ),
        Sheet::Timing => (
            "timing",
            Box::new(move |out| csv::timing(&study, &names, out)),
        ),
    };
    Ok((
        format!("{}-{kind}{mark}.csv", pairing.target.platform),
        export,
    ))
}

/// Architectures side by side, as Markdown.
pub async fn summary(gaps: &Gaps, query: &SummaryQuery) -> Result<String> {
    let project = &gaps.project;
    let chosen = query
        .platform
        .iter()
        .map(|name| project.platform(name))
        .collect::<Result<Vec<_>>>()?;
    let mut studies = Vec::new();
    let mut absent = Vec::new();
    for platform in if chosen.is_empty() {
        project.targets()
    } else {
        chosen
    } {
        let SummaryQuery { commit, series, .. } = query;
        let query = PairQuery {
            platform: Some(platform),
            commit: commit.clone(),
            series: series.clone(),
            ..Default::default()
        };
        for query in choose::each_series(project, &query) {
            match choose::pairing(project, &query) {
                Ok(pairing) => studies.push(study(gaps, &pairing).await?),
                Err(why) => absent.push(why.to_string()),
            }
        }
    }
    absent.dedup();
    if studies.is_empty() {
        let why = if absent.is_empty() {
            "no platform has a comparison yet".into()
        } else {
            absent.join("; ")
        };
        return Err(Error::NotFound(why));
    }
    let with_rocm_figures = query.rocm_figures == Some(true);
    gaps.service
        .compute(move || summary::markdown(&studies, &absent, with_rocm_figures))
        .await
}

//! A project's events, newest first.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::parity::Platform;
use crate::report::events::{Event, EventType};
use crate::service::{Access, Page, Paging, ProjectState, Result};
use crate::store;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    #[param(inline)]
    pub r#type: Option<EventType>,
    pub platform: Option<Platform>,
}

/// Returns a page of the events that match the filter, each after its id.
pub async fn events(
    access: &Access,
    filter: &EventFilter,
    paging: Paging,
) -> Result<Page<(i64, Event)>> {
    let project = &access.project;
    let platform_names = match &filter.platform {
        Some(name) => Some(all_names_of(project, name)?),
        None => None,
    };

    let mut db = access.service.connection().await?;
    let range = paging.range();
    let (events, total) =
        store::events::list(&mut db, project.id, filter.r#type, platform_names, range).await?;
    Ok(paging.page_of(events, total))
}

/// Returns every name that the platform has had, since an event keeps the name of its day.
fn all_names_of(project: &ProjectState, name: &Platform) -> Result<Vec<String>> {
    let platform = project.platform(name)?;
    let mut names = vec![platform.to_string()];
    if let Some(info) = project
        .platforms
        .iter()
        .find(|info| info.platform == platform)
    {
        names.extend(info.former_names.iter().cloned());
    }
    Ok(names)
}

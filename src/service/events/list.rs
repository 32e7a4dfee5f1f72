//! A project's events, newest first.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::parity::Platform;
use crate::report::events::{Event, EventType};
use crate::service::{Access, Page, Paging, Result};
use crate::store;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    #[param(inline)]
    pub r#type: Option<EventType>,
    pub platform: Option<Platform>,
}

/// Each with its id.
pub async fn events(
    access: &Access,
    filter: &EventFilter,
    paging: Paging,
) -> Result<Page<(i64, Event)>> {
    let Access {
        project, service, ..
    } = access;
    let platform = filter
        .platform
        .as_ref()
        .map(|name| project.platform(name))
        .transpose()?;
    let row = project
        .platforms
        .iter()
        .find(|row| Some(&row.platform) == platform.as_ref());
    let names = row.map(|row| {
        row.former_names
            .iter()
            .cloned()
            .chain([row.platform.to_string()])
            .collect()
    });
    let mut db = service.connection().await?;
    let (events, total) =
        store::events::list(&mut db, project.id, filter.r#type, names, paging.range()).await?;
    Ok(paging.page_of(events, total))
}

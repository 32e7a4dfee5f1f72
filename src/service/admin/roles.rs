//! Which people may do what in a project.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::projects::change_settings;
use crate::formats::fields;
use crate::report::admin::{PersonRole, Scope};
use crate::service::{Access, Error, Result};

const MAX_ROLES: usize = 1000;
/// The longest valid email address.
const MAX_WHO_LENGTH: usize = 320;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    /// A person has the widest scope of the roles that name them.
    pub roles: Vec<PersonRole>,
}

pub fn list(access: &Access) -> Result<Roles> {
    access.require(Scope::Admin)?;
    Ok(Roles {
        roles: access.project.settings.roles.clone(),
    })
}

pub async fn replace(access: &Access, request: Roles) -> Result<Roles> {
    let writer = access.require(Scope::Admin)?;
    if request.roles.len() > MAX_ROLES {
        let limit = format!("may have {MAX_ROLES} entries");
        return Err(Error::invalid_field("roles", &limit));
    }
    let roles: Vec<_> = request.roles.into_iter().map(checked_role).try_collect()?;

    change_settings(writer, |settings| {
        settings.roles.clone_from(&roles);
        Ok(())
    })
    .await?;
    Ok(Roles { roles })
}

/// Checks that a role names an email address, an `@domain` or a `group:name`.
fn checked_role(role: PersonRole) -> Result<PersonRole> {
    let who = fields::line("roles", &role.who, MAX_WHO_LENGTH)?;
    if !regex::regex!(r"^(?:group:.+|[^@\s]*@[^@\s*]+)$").is_match(&who) {
        let cause = format!("{who:?} is no email address, @domain or group:name");
        return Err(Error::Invalid(cause).in_field("roles"));
    }
    Ok(PersonRole { who, ..role })
}

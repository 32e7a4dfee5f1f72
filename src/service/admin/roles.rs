//! Which people may do what in a project.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::projects::change_settings;
use crate::formats::fields;
use crate::report::admin::{PersonRole, Scope};
use crate::service::{Access, Error, Result};

const MOST: usize = 1000;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    /// A person has the widest scope of those that name them.
    pub roles: Vec<PersonRole>,
}

pub fn list(access: &Access) -> Result<Roles> {
    access.require(Scope::Admin)?;
    Ok(Roles {
        roles: access.project.settings.roles.clone(),
    })
}

pub async fn replace(access: &Access, Roles { roles }: Roles) -> Result<Roles> {
    let writer = access.require(Scope::Admin)?;
    if roles.len() > MOST {
        return Err(Error::invalid_field(
            "roles",
            &format!("may have {MOST} entries"),
        ));
    }
    let check = |PersonRole { who, scope }| match fields::line("roles", &who, 320)? {
        who if regex::regex!(r"^(?:group:.+|[^@\s]*@[^@\s*]+)$").is_match(&who) => {
            Ok(PersonRole { who, scope })
        }
        who => Err(Error::Invalid(format!(
            "{who:?} is no email address, @domain or group:name"
        ))
        .in_field("roles")),
    };
    let roles: Vec<_> = roles.into_iter().map(check).collect::<Result<_>>()?;
    let set = |settings: &mut crate::report::admin::Settings| {
        settings.roles.clone_from(&roles);
        Ok(())
    };
    change_settings(writer, set).await?;
    Ok(Roles { roles })
}

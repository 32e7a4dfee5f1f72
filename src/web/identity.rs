//! Reads who a person is from the claims of their identity provider.

use serde::Deserialize;
use serde_json::Value;

use crate::service::Person;

/// The claims of an ID token or of the user's info. Providers differ in the types that they use,
/// so those that vary are kept as plain JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub sub: String,
    /// The client that the ID token was issued to, where it has several audiences.
    pub azp: Option<String>,
    email: Option<String>,
    email_verified: Value,
    /// Microsoft Entra ID's word that the tenant owns the address's domain.
    xms_edov: Value,
    groups: Value,
    #[serde(rename = "cognito:groups")]
    cognito_groups: Value,
}

impl Claims {
    /// Returns the address in lower case, but only if the provider says that it has verified it.
    fn verified_email(&self) -> Option<String> {
        if !is_true(&self.email_verified) && !is_true(&self.xms_edov) {
            return None;
        }
        Some(self.email.as_ref()?.to_ascii_lowercase())
    }

    fn group_names(&self) -> Vec<String> {
        [texts(&self.groups), texts(&self.cognito_groups)].concat()
    }
}

/// Amazon Cognito writes booleans as strings.
fn is_true(claim: &Value) -> bool {
    claim == true || claim == "true"
}

/// Reads a list of strings. Some providers write a list of one as that string alone.
fn texts(claim: &Value) -> Vec<String> {
    match claim {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// Combines the claims of the ID token and of the user's info, since providers use either.
///
/// Returns None if they have neither a verified address nor a group, so that no role can apply.
pub fn person(id_token: &Claims, user_info: &Claims) -> Option<Person> {
    let email = id_token.verified_email().or(user_info.verified_email());
    let groups = [id_token.group_names(), user_info.group_names()].concat();
    if email.is_none() && groups.is_empty() {
        return None;
    }

    // People can choose their own display names and unverified addresses. With one of those as
    // their name, they could sign their changes as somebody else.
    let name = match &email {
        Some(email) => email.clone(),
        None => format!("user {}", id_token.sub),
    };
    Some(Person {
        name,
        email,
        groups,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn person_of(id_token: Value) -> Option<Person> {
        person(&Claims::deserialize(id_token).unwrap(), &Claims::default())
    }

    #[test]
    fn an_address_counts_only_if_the_provider_vouches_for_it() {
        for (claim, value, is_trusted) in [
            ("email_verified", json!(true), true),
            ("email_verified", json!("true"), true),
            ("xms_edov", json!(true), true),
            ("email_verified", json!("false"), false),
            ("email_verified", json!(false), false),
            ("xms_edov", json!(false), false),
            ("other", json!(true), false),
        ] {
            let person = person_of(json!({ "sub": "7", "email": "A@example.com", claim: value }));
            let email = person.and_then(|person| person.email);
            assert_eq!(email, is_trusted.then(|| "a@example.com".into()), "{claim}");
        }
    }

    #[test]
    fn a_group_is_enough_and_then_an_unverified_address_is_not_even_the_name() {
        for (claim, value) in [
            ("groups", json!(["gpu"])),
            ("groups", json!("gpu")),
            ("cognito:groups", json!(["gpu"])),
        ] {
            let claims = json!({ "sub": "7", "email": "lead@example.com", claim: value });
            let person = person_of(claims).unwrap();
            assert_eq!(person.groups, ["gpu"]);
            assert_eq!((person.name.as_str(), person.email), ("user 7", None));
        }
    }
}

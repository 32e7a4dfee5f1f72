//! Adds to the generated OpenAPI document what all routes share.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use crate::parity::Platform;
use crate::web::problem::{Code, Problem};

const PLATFORM: &str =
    r"^\s*[A-Za-z0-9][A-Za-z0-9._+:-]{0,63}(/[A-Za-z0-9][A-Za-z0-9._+:-]{0,63}){0,2}\s*$";

pub fn complete(described: OpenApi) -> Value {
    let mut document = json!(described);
    document["info"] = json!({
        "title": "onpar",
        "version": "1",
        "description": "Test parity between a baseline backend and its ports. Reading a public project needs no token.",
    });
    // Relative to this document, so that it holds under a path prefix too.
    document["servers"] = json!([{ "url": "../.." }]);
    document["security"] = json!([{ "token": [] }, {}]);
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer" } });
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
    document["components"]["schemas"]["ProblemCode"] = json!(Code::schema());
    document["components"]["schemas"]["Platform"] = json!(Platform::schema());
    document["components"]["schemas"]["Platform"]["pattern"] = json!(PLATFORM);
    // The admin token's scope cannot be asked for.
    document["components"]["schemas"]["TokenRequest"]["properties"]["scope"] =
        json!({ "type": "string", "enum": ["read", "upload", "edit"] });
    let schemas = document["components"]["schemas"].clone();
    let problem = json!({
        "description": "A problem document that says what to do",
        "content": { "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
    });
    let project = json!({ "name": "project", "in": "path", "required": true, "schema": { "type": "string" } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item
            .as_object_mut()
            .into_iter()
            .flat_map(|item| item.values_mut())
        {
            for response in operation["responses"]
                .as_object_mut()
                .into_iter()
                .flat_map(|all| all.values_mut())
            {
                response["description"] = json!(
                    response["description"]
                        .as_str()
                        .filter(|text| !text.is_empty())
                        .unwrap_or("Done")
                );
            }
            operation["responses"]["default"] = problem.clone();
            if let Some(body) = operation.get_mut("requestBody") {
                body["required"] = json!(is_required(&body["content"], &schemas));
            }
            if let Some(item) = item_parameter(path) {
                let of_query = operation["parameters"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .cloned();
                operation["parameters"] = std::iter::once(item).chain(of_query).collect();
            }
            let parameters = operation
                .get_mut("parameters")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            // An empty value counts as absent.
            for parameter in parameters
                .filter(|one| one["required"] == true && one["schema"]["type"] == "string")
            {
                parameter["schema"]["minLength"] = json!(1);
            }
        }
        if path.contains("{project}") {
            item["parameters"] = json!([project]);
        }
    }
    document
}

/// The parameter that a path has after `{project}`.
fn item_parameter(path: &str) -> Option<Value> {
    let (name, _) = path.split('{').nth(2)?.split_once('}')?;
    let schema = match name {
        "run" | "upload" | "note" | "subscription" => i64::schema(),
        "version" => i32::schema(),
        _ => String::schema(),
    };
    Some(json!({ "name": name, "in": "path", "required": true, "schema": schema }))
}

/// No body is read as an empty object or an empty text.
fn is_required(content: &Value, schemas: &Value) -> bool {
    match content["application/json"]["schema"]["$ref"]
        .as_str()
        .and_then(|path| path.rsplit('/').next())
    {
        Some(name) => schemas[name].get("required").is_some(),
        None => content.get("text/plain").is_none(),
    }
}

//! Completes the generated OpenAPI document with what all routes share.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use crate::parity::Platform;
use crate::web::problem::{Code, Problem};

const PLATFORM_PATTERN: &str =
    r"^\s*[A-Za-z0-9][A-Za-z0-9._+:-]{0,63}(/[A-Za-z0-9][A-Za-z0-9._+:-]{0,63}){0,2}\s*$";

pub fn complete(generated: OpenApi) -> Value {
    let mut document = json!(generated);
    document["info"] = json!({
        "title": "onpar",
        "version": "1",
        "description": "Test parity between a baseline backend and its ports. \
                        Reading a public project needs no token.",
    });
    // The URL is relative to this document, so that it holds under a path prefix too.
    document["servers"] = json!([{ "url": "../.." }]);
    document["security"] = json!([{ "token": [] }, {}]);
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer" } });
    add_schemas(&mut document["components"]["schemas"]);

    let schemas = document["components"]["schemas"].clone();
    for (path, path_item) in members(&mut document["paths"]) {
        for (_method, operation) in members(path_item) {
            complete_responses(operation);
            complete_parameters(operation, path);
            if let Some(body) = operation.get_mut("requestBody") {
                body["required"] = json!(is_body_required(&body["content"], &schemas));
            }
        }
        if path.contains("{project}") {
            path_item["parameters"] = json!([path_parameter("project")]);
        }
    }
    document
}

/// Returns the keys and values of a JSON object, and nothing for any other value.
fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

/// Adds the schemas that no handler names, and what the derived ones cannot express.
fn add_schemas(schemas: &mut Value) {
    schemas["Problem"] = json!(Problem::schema());
    schemas["ProblemCode"] = json!(Code::schema());
    schemas["Platform"] = json!(Platform::schema());
    schemas["Platform"]["pattern"] = json!(PLATFORM_PATTERN);
    // No token can be made with the admin's scope.
    schemas["TokenRequest"]["properties"]["scope"] =
        json!({ "type": "string", "enum": ["read", "upload", "edit"] });
}

/// Gives each response the description that OpenAPI demands, and adds the error response.
fn complete_responses(operation: &mut Value) {
    for (_status, response) in members(&mut operation["responses"]) {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] = json!("Done");
        }
    }
    operation["responses"]["default"] = json!({
        "description": "A problem document that says what to do",
        "content": {
            "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } },
        },
    });
}

fn complete_parameters(operation: &mut Value, path: &str) {
    let mut parameters = Vec::new();
    if let Some(name) = parameter_after_project(path) {
        parameters.push(path_parameter(name));
    }
    if let Some(Value::Array(of_query)) = operation.get("parameters") {
        parameters.extend(of_query.iter().cloned());
    }

    // An empty value counts as absent, so a required text cannot be empty.
    for parameter in &mut parameters {
        if parameter["required"] == true && parameter["schema"]["type"] == "string" {
            parameter["schema"]["minLength"] = json!(1);
        }
    }
    if !parameters.is_empty() {
        operation["parameters"] = Value::Array(parameters);
    }
}

/// Returns the name of a path's second parameter, such as `run` in `{project}/runs/{run}`.
fn parameter_after_project(path: &str) -> Option<&str> {
    let (name, _) = path.split('{').nth(2)?.split_once('}')?;
    Some(name)
}

fn path_parameter(name: &str) -> Value {
    let schema = match name {
        "run" | "upload" | "note" | "subscription" => i64::schema(),
        "version" => i32::schema(),
        _ => String::schema(),
    };
    json!({ "name": name, "in": "path", "required": true, "schema": schema })
}

/// A missing body is read as an empty object or an empty text. So a body is required only if it
/// is a file, or an object with a required key.
fn is_body_required(content: &Value, schemas: &Value) -> bool {
    let Some(reference) = content["application/json"]["schema"]["$ref"].as_str() else {
        return content.get("text/plain").is_none();
    };
    let name = reference.trim_start_matches("#/components/schemas/");
    schemas[name].get("required").is_some()
}

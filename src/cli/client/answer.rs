//! Reading the server's answers as text, or as the API's types.

use std::io::{self, BufReader};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Method;

use super::{Payload, Server, Unreachable, with_query};
use crate::report::Page;

/// The most items that the server gives on one page.
const MAX_PER_PAGE: usize = 1000;

/// The server's answer to a request.
pub struct Answer<T> {
    /// The answer as one of the API's types.
    pub value: T,
    /// The answer as it was sent, for `--format json`. A newer server may send keys that `T` lacks.
    pub json: Value,
}

impl Server {
    /// Gets a text. It is read whole, so that an answer that was cut short is never printed.
    pub fn get_text(&self, path: &str) -> Result<String> {
        let body = self.send(&Method::GET, path, &Payload::None)?;
        io::read_to_string(body.into_reader()).map_err(|_| self.cut_short())
    }

    /// Sends a request whose answer is JSON.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        payload: &Payload,
    ) -> Result<Answer<T>> {
        let json = self.receive_json(&method, path, payload)?;
        let value = self.parse(&json)?;
        Ok(Answer { value, json })
    }

    /// Gets every page of a list, and returns the last answer with the items of all pages in it.
    ///
    /// `page_pointer` is a JSON pointer to the [`Page`] within an answer. It is empty if the answer
    /// itself is the page.
    pub fn get_all_pages<T: DeserializeOwned>(
        &self,
        path: &str,
        page_pointer: &str,
    ) -> Result<Answer<T>> {
        let mut items = Vec::new();
        let mut page_number = 1;
        let mut json = loop {
            let page_path = with_query(path, [("page", page_number), ("per_page", MAX_PER_PAGE)])?;
            let mut json = self.receive_json(&Method::GET, &page_path, &Payload::None)?;
            let Some(page_json) = json.pointer_mut(page_pointer) else {
                return Err(self.not_onpar());
            };

            let page: Page<Value> = self.parse(page_json)?;
            let is_empty = page.items.is_empty();
            items.extend(page.items);
            if is_empty || items.len() >= page.total {
                page_json["items"] = Value::Array(items);
                break json;
            }
            page_number += 1;
        };
        let value = self.parse(&json)?;

        // The list is whole, so the last page's number and size would mislead.
        if let Some(Value::Object(page)) = json.pointer_mut(page_pointer) {
            page.remove("page");
            page.remove("per_page");
        }
        Ok(Answer { value, json })
    }

    fn receive_json(&self, method: &Method, path: &str, payload: &Payload) -> Result<Value> {
        let body = self.send(method, path, payload)?;
        match serde_json::from_reader(BufReader::new(body.into_reader())) {
            Ok(json) => Ok(json),
            Err(error) if error.is_io() || error.is_eof() => Err(self.cut_short()),
            Err(_) => Err(self.not_onpar()),
        }
    }

    fn parse<T: DeserializeOwned>(&self, json: &Value) -> Result<T> {
        T::deserialize(json).map_err(|error| {
            anyhow!(
                "{} did not answer like an onpar server of this version ({error}); \
                 check --url, and the server's version",
                self.url()
            )
        })
    }

    fn cut_short(&self) -> anyhow::Error {
        Unreachable(format!("the response from {} was cut short", self.url())).into()
    }

    fn not_onpar(&self) -> anyhow::Error {
        anyhow!(
            "{} did not answer like an onpar server; check --url",
            self.url()
        )
    }
}

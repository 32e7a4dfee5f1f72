//! Badges for READMEs and release notes.

use shields::BadgeStyle;
use shields::builder::Badge;

use crate::parity::display::percent;

const GREY: &str = "#6e7781";
const GREEN: &str = "#1a7f37";
const BLUE: &str = "#0969da";
const AMBER: &str = "#9a6700";
const RED: &str = "#cf222e";

/// Draws a badge that shows a parity.
///
/// A `remark` says why the number is missing or out of date, and turns the badge grey. A `note` is
/// shown in the same place, but does not change the colour.
pub fn svg(label: &str, parity: Option<f64>, note: Option<&str>, remark: Option<&str>) -> String {
    let colour = if remark.is_some() {
        GREY
    } else {
        colour_of(parity)
    };

    let comments = note
        .into_iter()
        .chain(remark)
        .collect::<Vec<_>>()
        .join(", ");
    let message = if parity.is_none() && remark.is_some() {
        comments
    } else if comments.is_empty() {
        percent(parity)
    } else {
        format!("{} ({comments})", percent(parity))
    };

    Badge::style(BadgeStyle::Flat)
        .label(label)
        .message(&message)
        .message_color(colour)
        .build()
}

fn colour_of(parity: Option<f64>) -> &'static str {
    match parity {
        None => GREY,
        Some(99.0..) => GREEN,
        Some(95.0..) => BLUE,
        Some(80.0..) => AMBER,
        Some(_) => RED,
    }
}

//! Badges for READMEs and release notes.

use shields::BadgeStyle;
use shields::builder::Badge;

use crate::parity::display::percent;

/// Grey if the number is out of date or missing; `remark` then says why. A `note` leaves the colour alone.
pub fn svg(label: &str, parity: Option<f64>, note: Option<&str>, remark: Option<&str>) -> String {
    let colour = match parity.filter(|_| remark.is_none()) {
        None => "#6e7781",
        Some(99.0..) => "#1a7f37",
        Some(95.0..) => "#0969da",
        Some(80.0..) => "#9a6700",
        Some(_) => "#cf222e",
    };
    let words = note
        .into_iter()
        .chain(remark)
        .collect::<Vec<_>>()
        .join(", ");
    let message = match (parity, remark) {
        (None, Some(_)) => words,
        _ if words.is_empty() => percent(parity),
        _ => format!("{} ({words})", percent(parity)),
    };
    Badge::style(BadgeStyle::Flat)
        .label(label)
        .message(&message)
        .message_color(colour)
        .build()
}

//! Events: finding out what has happened, putting it into words, and sending it to subscribers.

pub mod deliver;
mod describe;
pub mod detect;
pub mod list;
mod steps;
pub mod subscriptions;
mod text;

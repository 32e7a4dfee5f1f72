//! Events: finding out what has happened, putting it into words, and sending it to subscribers.

mod checks;
mod corrections;
pub mod deliver;
mod describe;
pub mod detect;
pub mod list;
mod new_event;
mod steps;
pub mod subscriptions;
mod text;
mod watched;

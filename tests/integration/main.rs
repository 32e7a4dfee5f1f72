//! Drives the built binary from outside, against real Postgres.

#![allow(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job should fail the test"
)]

mod mock;
mod shell;
mod support;

mod access;
mod backup;
mod branches;
mod clock;
mod comments;
mod completeness;
mod deliveries;
mod embeds;
mod events;
mod exports;
mod faults;
mod fleet;
mod forms;
mod gate;
mod guides;
mod history;
mod ingest;
mod interface;
mod ledger;
mod load;
mod merging;
mod movement;
mod nights;
mod notes;
mod oidc;
mod operations;
mod outages;
mod pages;
mod pairing;
mod pairing_rules;
mod period;
mod pooler;
mod privacy;
mod pruning_skips;
mod queries;
mod queue;
mod recipes;
mod releases;
mod repeats;
mod rerun;
mod rules;
mod run_names;
mod series;
mod serving;
mod sessions;
mod set_up;
mod settling;
mod skips;
mod support_matrix;
mod suspects;
mod times;
mod timing;
mod upgrade;
mod upload_order;
mod verdicts;
mod views;

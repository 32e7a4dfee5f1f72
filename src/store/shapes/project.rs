//! The stored shapes of a project's settings, notes and skip lists.

use std::collections::BTreeMap;

use time::{Date, OffsetDateTime};

use crate::parity::ledger::annotations::{Cover, NoteBody, PushedList};
use crate::parity::ledger::message_pattern::{MessagePattern, Source};
use crate::parity::ledger::skip_lists::{Listing, SkipEntry, SkipMatcher};
use crate::parity::{BaselineChange, Platform, Reason, Stamp, Status, StoredId};
use crate::report::admin::{PersonRole, Scope, Settings};

shapes! {
    struct StoredStamp for Stamp {
        by: String,
        #[serde(with = "time::serde::rfc3339")]
        at: OffsetDateTime,
        #[serde(default)]
        reason: String,
    }

    struct StoredSettings for Settings {
        private: bool,
        default_branch: String,
        baselines: Vec<BaselineChange>,
        description: String,
        repository: Option<String>,
        github_repositories: Vec<String>,
        #[serde(default)]
        github_repository_ids: BTreeMap<String, String>,
        #[serde(default)]
        roles: Vec<PersonRole>,
    }

    struct StoredRole for PersonRole {
        who: String,
        scope: Scope,
    }

    struct StoredBaseline for BaselineChange {
        platform: Platform,
        #[serde(with = "time::serde::rfc3339::option")]
        from: Option<OffsetDateTime>,
    }

    struct StoredNote for NoteBody {
        covers: Vec<Cover>,
        edits: Option<i64>,
        #[serde(default)]
        edited_rank: Option<Vec<i64>>,
        reason: Reason,
    }

    struct StoredCover for Cover {
        platforms: Vec<String>,
        tests: Vec<StoredId>,
        #[serde(rename = "like")]
        pattern: Option<MessagePattern>,
        #[serde(default)]
        status: Option<Status>,
    }

    struct StoredPattern for MessagePattern {
        status: Status,
        source: Source,
        text: String,
        #[serde(default)]
        is_whole: bool,
    }

    struct StoredReason for Reason {
        reason: String,
        category: Option<String>,
        ticket: Option<String>,
        owner: Option<String>,
        expires: Option<Date>,
    }

    struct StoredList for PushedList {
        name: String,
        platforms: Vec<String>,
        entries: Vec<SkipEntry>,
        first_seen: Vec<Date>,
        warnings: Vec<String>,
        pushed: Stamp,
    }

    struct StoredEntry for SkipEntry {
        #[serde(flatten)]
        listing: Listing,
        #[serde(default)]
        matcher: SkipMatcher,
    }

    #[derive(Default)]
    #[serde(default)]
    struct StoredListing for Listing {
        test: String,
        on: Vec<String>,
        reason: String,
        tickets: Vec<String>,
        file: String,
        line: usize,
        owner: Option<String>,
        category: Option<String>,
        permanent: bool,
        tags: Vec<String>,
        level: Option<String>,
    }
}

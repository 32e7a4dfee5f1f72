//! Decides for which tests a query holds.

use std::ops::RangeBounds;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use time::Duration;

use super::runner_id::RunnerId;
use super::{Here, Term, TestQuery, Tree, Value};
use crate::parity::history::flakiness::Records;
use crate::parity::ledger::tickets::Ticket;
use crate::parity::rules::tags::{self, CATEGORY, OWNER};
use crate::parity::{
    Explained, GroupId, MessageKey, Messages, Platform, RenamedId, Results, Row, Status, Tags,
    TestId, Why,
};

/// What a query may ask of any platform. It has only what the query does ask.
#[derive(Default)]
pub struct Elsewhere {
    /// By test.
    pub statuses: Vec<(Platform, Arc<Vec<Status>>)>,
    pub gaps: Vec<(Platform, Vec<RenamedId>)>,
}

impl Elsewhere {
    pub fn statuses_in(results: &Results<RenamedId>) -> Vec<Status> {
        let mut statuses = Vec::new();
        for (test, outcome) in results.present() {
            statuses.resize(test.index(), Status::Missed);
            statuses.push(outcome.status);
        }
        statuses
    }
}

/// What a query may ask of the platform of a row. It has only what the query does ask.
#[derive(Default)]
pub struct Evidence {
    pub explained: Arc<Explained>,
    /// Those of the tests that are no gaps.
    pub messages: Vec<Arc<Messages>>,
    pub ages: HashMap<RenamedId, Duration>,
    /// The gaps of the run before, if there is one.
    pub old_gaps: Option<HashSet<RenamedId>>,
    pub records: Arc<Records>,
}

/// How many tests a filter will be asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Few,
    /// One search through all names is then quicker than one in each.
    Most,
}

type OfTest = Box<dyn Fn(RenamedId, GroupId) -> bool + Send + Sync>;
type OfRow<'a> = Box<dyn Fn(&Row) -> bool + Sync + 'a>;

enum Check {
    OfTest(OfTest),
    /// With what holds for a test that has no reason.
    Here(Here, OfTest),
}

/// A query that is ready for the tests of one catalog.
pub struct Filter {
    tags: Arc<Tags>,
    checks: Tree<Check>,
    /// The only tests for which it can hold, where a search through the names has shown that.
    candidates: Option<Vec<RenamedId>>,
}

/// None where any test might do.
fn candidates(terms: Tree<Option<Vec<RenamedId>>>) -> Option<Vec<RenamedId>> {
    match terms {
        Tree::All(parts) => parts
            .into_iter()
            .filter_map(candidates)
            .min_by_key(Vec::len),
        Tree::Any(parts) => Some(
            parts
                .into_iter()
                .map(candidates)
                .collect::<Option<Vec<_>>>()?
                .concat(),
        ),
        Tree::Not(_) => None,
        Tree::Term(tests) => tests,
    }
}

fn among(tests: impl IntoIterator<Item = RenamedId>, tags: &Tags) -> OfTest {
    let mut is_among = vec![false; tags.names().len()];
    tests.into_iter().for_each(|test| {
        is_among
            .get_mut(test.index())
            .into_iter()
            .for_each(|it| *it = true)
    });
    Box::new(move |test, _| is_among[test.index()])
}

/// With the only tests that can match, if they are known.
fn named(value: &Value, tags: &Tags, reads: Reads) -> (OfTest, Option<Vec<RenamedId>>) {
    let (catalog, own) = (Arc::clone(&tags.catalog), value.clone());
    let found = match value {
        Value::Within(text, regex) if reads == Reads::Most && !text.is_empty() => {
            Some(tags.names().named_like(regex))
        }
        _ => None,
    };
    let by_name: OfTest = match &found {
        Some(found) => among(found.iter().copied(), tags),
        None => Box::new(move |test, _| own.matches(catalog.names.name(test))),
    };
    let id = if let Value::Within(text, _) = value {
        RunnerId::new(text, tags.names())
    } else {
        None
    };
    let catalog = Arc::clone(&tags.catalog);
    match id {
        Some(id) => (
            Box::new(move |test, group| {
                id.names(test, group, &catalog.names) || by_name(test, group)
            }),
            None,
        ),
        None => (by_name, found),
    }
}

fn tagged(key: &str, value: &Value, tags: &Tags) -> OfTest {
    if let Some(field) = tags::of_group(key) {
        let wanted = value.among(tags.names().groups().iter().map(|group| field(group)));
        return Box::new(move |_, group| wanted[group as usize]);
    }
    let lacking_will_do = value.matches("");
    let Ok(column) = tags.column(key) else {
        return Box::new(move |_, _| lacking_will_do);
    };
    let wanted = value.among(column.values().iter().map(String::as_str));
    Box::new(move |test, _| column.of(test).iter().any(|&id| wanted[id as usize]))
}

/// By its id, by its link, or by as much of either as a page shows.
fn is_ticket(ticket: &Ticket, wanted: &Value) -> bool {
    let mut whole = [Some(&ticket.id), ticket.url.as_ref()]
        .into_iter()
        .flatten();
    whole.any(|text| {
        let without_scheme = text.split_once("://").map(|(_, rest)| rest);
        let number = text.rfind('#').map(|at| &text[at..]);
        let forms = [
            Some(text.as_str()),
            without_scheme,
            text.rsplit(['/', '#', '=']).next(),
            number,
        ];
        forms
            .into_iter()
            .flatten()
            .any(|form| !form.is_empty() && wanted.matches(form))
    })
}

impl Filter {
    pub fn new(query: &TestQuery, tags: &Arc<Tags>, elsewhere: &Elsewhere, reads: Reads) -> Self {
        let gap_on = |platforms: &[Platform], is_inside: bool| {
            let chosen = elsewhere
                .gaps
                .iter()
                .filter(|(platform, _)| platforms.contains(platform) == is_inside);
            among(chosen.flat_map(|(_, gaps)| gaps).copied(), tags)
        };
        let mut by_name = Vec::new();
        let checks = query.map(|term| {
            Check::OfTest(match term {
                Term::Name(value) => {
                    let (holds, found) = named(value, tags, reads);
                    by_name.push(found);
                    holds
                }
                Term::Tag(key, value) => tagged(key, value, tags),
                &Term::Has(status, ref platforms) => {
                    let chosen = elsewhere
                        .statuses
                        .iter()
                        .filter(|(platform, _)| platforms.contains(platform));
                    let runs: Vec<_> = chosen.map(|(_, run)| Arc::clone(run)).collect();
                    Box::new(move |test, _| {
                        runs.iter()
                            .any(|run| run.get(test.index()).copied().unwrap_or_default() == status)
                    })
                }
                Term::GapOn(platforms) => gap_on(platforms, true),
                Term::Only(platforms) => {
                    let [inside, outside] =
                        [true, false].map(|is_inside| gap_on(platforms, is_inside));
                    Box::new(move |test, group| inside(test, group) && !outside(test, group))
                }
                Term::Here(here) => {
                    let without_reason: OfTest = match here {
                        Here::Owner(value) => tagged(OWNER, value, tags),
                        Here::Category(value) => tagged(CATEGORY, value, tags),
                        Here::Ticket(Value::None) | Here::Reason(Value::None) => {
                            Box::new(|_, _| true)
                        }
                        _ => Box::new(|_, _| false),
                    };
                    return Check::Here(here.clone(), without_reason);
                }
            })
        });
        let mut by_name = by_name.into_iter();
        let of_terms = query.map(|term| match term {
            Term::Name(_) => by_name.next().flatten(),
            Term::Tag(key, value) => {
                let field = tags::of_group(key)?;
                tags.names()
                    .groups()
                    .iter()
                    .all(|group| !value.matches(field(group)))
                    .then(Vec::new)
            }
            _ => None,
        });
        Self {
            tags: Arc::clone(tags),
            checks,
            candidates: candidates(of_terms),
        }
    }

    /// For the rows of one platform.
    pub fn on<'a>(&'a self, evidence: &'a Evidence) -> impl Fn(&Row) -> bool + Sync + 'a {
        let checks = self.checks.map(|check| -> OfRow<'a> {
            match check {
                Check::OfTest(holds) => Box::new(move |row| holds(row.test, row.group)),
                Check::Here(term, without_reason) => evidence.check(term, without_reason),
            }
        });
        move |row| checks.holds(&|holds| holds(row))
    }

    /// Every test of the catalog for which it holds. A term about a row holds if it does for a gap on some platform.
    pub fn all_tests(&self, platforms: &[Evidence]) -> Vec<RenamedId> {
        let Tags { catalog, .. } = &*self.tags;
        let checks = self
            .checks
            .map(|check| -> Box<dyn Fn(RenamedId, GroupId) -> bool + Sync> {
                let (term, without_reason) = match check {
                    Check::OfTest(holds) => return Box::new(holds),
                    Check::Here(Here::Flaky, _) => {
                        let records = platforms
                            .iter()
                            .flat_map(|evidence| evidence.records.iter());
                        return among(
                            records
                                .filter(|(_, record)| record.flaky)
                                .map(|(test, _)| *test),
                            &self.tags,
                        );
                    }
                    Check::Here(term, without_reason) => (term, without_reason),
                };
                let gaps = platforms.iter().flat_map(|evidence| {
                    let holds = evidence.check(term, without_reason);
                    evidence
                        .explained
                        .gaps
                        .iter()
                        .filter(move |gap| holds(&gap.row(catalog)))
                        .map(|gap| gap.test)
                });
                let as_gap = among(gaps, &self.tags);
                let all_gaps = platforms
                    .iter()
                    .flat_map(|evidence| &evidence.explained.gaps);
                let is_gap = among(all_gaps.map(|gap| gap.test), &self.tags);
                Box::new(move |test, group| {
                    if is_gap(test, group) {
                        as_gap(test, group)
                    } else {
                        without_reason(test, group)
                    }
                })
            });
        let tests = (0..catalog.names.len())
            .into_par_iter()
            .with_min_len(1 << 14)
            .map(RenamedId::at);
        let is_chosen = |&test: &RenamedId| {
            let group = catalog.names.group_of(test);
            checks.holds(&|holds| holds(test, group))
        };
        match &self.candidates {
            Some(few) => few
                .iter()
                .copied()
                .filter(is_chosen)
                .sorted_unstable()
                .dedup()
                .collect(),
            None => tests.filter(is_chosen).collect(),
        }
    }
}

impl Evidence {
    fn check<'a>(&'a self, term: &'a Here, without_reason: &'a OfTest) -> OfRow<'a> {
        let gap = |row: &Row| {
            row.is_gap()
                .then(|| self.explained.find(row.test))
                .flatten()
        };
        let of_reason = |holds: &dyn Fn(&Why) -> bool| -> OfRow<'a> {
            let wanted: Vec<_> = self.explained.whys.iter().map(holds).collect();
            Box::new(move |row| {
                gap(row).map_or_else(
                    || without_reason(row.test, row.group),
                    |gap| wanted[gap.why],
                )
            })
        };
        match term {
            Here::Status(status) => Box::new(move |row| row.target.status == *status),
            Here::Cause(cause) => Box::new(move |row| row.target.cause == *cause),
            Here::Message(text) => self.has_message(text, |row| row.target.message),
            Here::BaselineMessage(text) => self.has_message(text, |row| row.baseline.message),
            Here::Reason(Value::None) => of_reason(&|why| !why.source.explains()),
            Here::Reason(text) => of_reason(&|why| text.matches(&why.reason)),
            Here::Owner(name) => {
                // A release's reasons are stored by group, and keep an owner only if all the group's gaps have it.
                let owners: Vec<_> = self
                    .explained
                    .whys
                    .iter()
                    .map(|why| Some(name.matches(why.owner.as_ref()?)))
                    .collect();
                Box::new(move |row| {
                    gap(row)
                        .and_then(|gap| owners[gap.why])
                        .unwrap_or_else(|| without_reason(row.test, row.group))
                })
            }
            Here::Category(Value::None) => of_reason(&|why| why.category.is_none()),
            Here::Category(name) => of_reason(&|why| name.matches(why.category())),
            Here::Ticket(Value::None) => of_reason(&|why| why.tickets.is_empty()),
            Here::Ticket(id) => {
                of_reason(&|why| why.tickets.iter().any(|ticket| is_ticket(ticket, id)))
            }
            Here::Group(group) => of_reason(&|why| why.group == *group),
            Here::Explained => of_reason(&|why| why.source.explains()),
            Here::Gap => Box::new(|row| row.is_gap() && row.is_counted()),
            Here::Expired => Box::new(move |row| gap(row).is_some_and(|gap| gap.expired.is_some())),
            Here::New => Box::new(move |row| {
                row.is_gap()
                    && row.is_counted()
                    && self
                        .old_gaps
                        .as_ref()
                        .is_some_and(|old| !old.contains(&row.test))
            }),
            Here::Flaky => Box::new(|row| {
                row.target.is_flaky()
                    || self
                        .records
                        .get(&row.test)
                        .is_some_and(|record| record.flaky)
            }),
            &Here::Age(least, most) => Box::new(move |row| {
                row.is_gap()
                    && self
                        .ages
                        .get(&row.test)
                        .is_some_and(|age| (least, most).contains(age))
            }),
        }
    }

    fn has_message(&self, text: &Value, key_of: fn(&Row) -> MessageKey) -> OfRow<'static> {
        let all = self
            .messages
            .iter()
            .chain([&self.explained.messages])
            .flat_map(|messages| messages.iter());
        let all = all
            .map(|(key, message)| (key, &**message))
            .chain([(MessageKey::NONE, "")]);
        let wanted: HashSet<_> = all
            .filter(|(_, message)| text.matches(message))
            .map(|(key, _)| key)
            .collect();
        Box::new(move |row| wanted.contains(&key_of(row)))
    }
}

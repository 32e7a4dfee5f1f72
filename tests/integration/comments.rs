//! `onpar gate --comment`, against mocks of GitHub's and GitLab's APIs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use regex::{Regex, regex};
use serde_json::{Value, json};

use crate::mock::{Mock, response};
use crate::nights::{CUDA, Desk, ROCM, lettered, says};
use crate::support::{Project, Ran};

const XPU: &str = "xpu/pvc";
/// The pull request begins with this many comments by someone else, which is over one page.
const OTHER_COMMENTS: usize = 130;

/// Where a forge's API has what.
struct Api {
    author_key: &'static str,
    list_path: &'static str,
    edit_path: &'static str,
    edit_method: &'static str,
    /// False for GitHub's job token, which writes as a bot.
    token_has_user: bool,
    url_variable: &'static str,
    project_variable: (&'static str, &'static str),
    token_variable: &'static str,
}

const GITHUB: Api = Api {
    author_key: "user",
    list_path: "/repos/o/r/issues/7/comments",
    edit_path: "/repos/o/r/issues/comments/",
    edit_method: "PATCH",
    token_has_user: false,
    url_variable: "GITHUB_API_URL",
    project_variable: ("GITHUB_REPOSITORY", "o/r"),
    token_variable: "GITHUB_TOKEN",
};

const GITLAB: Api = Api {
    author_key: "author",
    list_path: "/projects/12/merge_requests/7/notes",
    edit_path: "/projects/12/merge_requests/7/notes/",
    edit_method: "PUT",
    token_has_user: true,
    url_variable: "CI_API_V4_URL",
    project_variable: ("CI_PROJECT_ID", "12"),
    token_variable: "GITLAB_TOKEN",
};

/// Pull request 7. Only the token `writer` may change its comments.
struct PullRequest {
    api: &'static Api,
    comments: BTreeMap<usize, Value>,
    next_id: usize,
    /// Each response is given once, to the next request that begins with its text.
    failures: Vec<(&'static str, Vec<u8>)>,
}

impl PullRequest {
    fn add(&mut self, text: Value, author: Value) -> Value {
        let comment = json!({ "id": self.next_id, "body": text, self.api.author_key: author });
        self.comments.insert(self.next_id, comment.clone());
        self.next_id += 1;
        comment
    }

    fn answer(&mut self, head: &str, body: &str) -> Vec<u8> {
        let mut failures = self.failures.iter();
        if let Some(index) = failures.position(|(start, _)| head.starts_with(start)) {
            return self.failures.remove(index).1;
        }

        let mut words = head.split(' ');
        let (method, path) = (words.next().unwrap(), words.next().unwrap());
        if method == "GET" {
            return self.read(path);
        }
        if !head.contains("authorization: Bearer writer") {
            return response(403, json!({ "message": "Not accessible" }));
        }
        let request: Value = serde_json::from_str(body).unwrap_or_default();
        self.write(method, path, request["body"].clone())
    }

    fn read(&self, path: &str) -> Vec<u8> {
        if path == "/user" {
            let status = if self.api.token_has_user { 200 } else { 403 };
            return response(status, json!({ "id": 2 }));
        }
        assert!(path.starts_with(self.api.list_path), "{path}");
        let number = |pattern: &Regex| pattern.captures(path).unwrap()[1].parse::<usize>().unwrap();
        let size = number(regex!(r"per_page=(\d+)")).min(100);
        let skipped = size * (number(regex!(r"[?&]page=(\d+)")) - 1);
        let page: Vec<_> = self.comments.values().skip(skipped).take(size).collect();
        response(200, json!(page))
    }

    fn write(&mut self, method: &str, path: &str, text: Value) -> Vec<u8> {
        if method == "POST" {
            assert_eq!(path, self.api.list_path);
            let kind = if self.api.token_has_user {
                "User"
            } else {
                "Bot"
            };
            return response(201, self.add(text, json!({ "id": 2, "type": kind })));
        }

        let id = path.strip_prefix(self.api.edit_path).unwrap();
        let id: usize = id.parse().unwrap();
        let Some(comment) = self.comments.get_mut(&id) else {
            return response(404, "{}");
        };
        if method == "DELETE" {
            self.comments.remove(&id);
            return response(204, "");
        }
        assert_eq!(method, self.api.edit_method);
        comment["body"] = text;
        response(200, comment)
    }
}

struct Forge {
    api: &'static Api,
    mock: Mock,
    pull_request: Arc<Mutex<PullRequest>>,
}

impl Forge {
    fn start(api: &'static Api) -> Self {
        let mut pull_request = PullRequest {
            api,
            comments: BTreeMap::new(),
            next_id: 0,
            failures: Vec::new(),
        };
        for _ in 0..OTHER_COMMENTS {
            pull_request.add("Looks good".into(), json!({ "id": 1, "type": "User" }));
        }

        let pull_request = Arc::new(Mutex::new(pull_request));
        let shared = Arc::clone(&pull_request);
        let mock = Mock::reading_bodies(move |_, head, body| {
            // Requests queue up behind this, so that several jobs read before any of them writes.
            std::thread::sleep(Duration::from_millis(20));
            shared.lock().unwrap().answer(head, body)
        });
        Self {
            api,
            mock,
            pull_request,
        }
    }

    fn pull_request(&self) -> MutexGuard<'_, PullRequest> {
        self.pull_request.lock().unwrap()
    }

    /// Returns the text of the one comment that the gate has added.
    #[track_caller]
    fn only_comment(&self) -> String {
        let pull_request = self.pull_request();
        let own: Vec<_> = pull_request.comments.range(OTHER_COMMENTS..).collect();
        let [(_, comment)] = own[..] else {
            panic!("{own:?}")
        };
        comment["body"].as_str().unwrap().to_owned()
    }

    fn gate(&self, project: &Project<'_>, flags: &str) -> Ran {
        self.gate_with_token(project, flags, "writer")
    }

    fn gate_with_token(&self, project: &Project<'_>, flags: &str, token: &str) -> Ran {
        let variables = [
            (self.api.url_variable, &*self.mock.url),
            self.api.project_variable,
            (self.api.token_variable, token),
        ];
        let line = format!("gate --comment --commit c2 --pull-request 7 --platform {flags}");
        Desk::with(&[]).online(project, &variables, &line)
    }
}

/// Returns a project whose pull request fails the gate on [`ROCM`], and passes it on [`XPU`].
fn with_a_pull_request() -> Project<'static> {
    let project = Project::new();
    project.night(1, "...", "..F");
    project.upload(XPU, 1, "", lettered("..."));
    for (platform, verdicts) in [(CUDA, "..."), (ROCM, "F.."), (XPU, "...")] {
        project.upload(platform, 2, "&pull_request=7", lettered(verdicts));
    }
    project
}

/// Builds a response with further header lines.
fn response_with(status: u16, headers: &str) -> Vec<u8> {
    let plain = String::from_utf8(response(status, "{}")).unwrap();
    let with_headers = plain.replacen("\r\n", &format!("\r\n{headers}\r\n"), 1);
    with_headers.into_bytes()
}

/// Builds the headers of a quota that is used up for so many seconds.
fn quota_used_up(prefix: &str, seconds: u64) -> String {
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
    format!("{prefix}ratelimit-remaining: 0\r\n{prefix}ratelimit-reset: {reset}")
}

#[test]
fn each_job_keeps_its_own_section_of_one_comment() {
    let project = with_a_pull_request();
    let forge = Forge::start(&GITHUB);
    assert_eq!(forge.gate(&project, ROCM).code, 1);
    let first = forge.only_comment();
    says(
        &first,
        &[
            "gate failed: rocm/mi350",
            "| m::C::a | failed",
            "### Fixed",
            "| m::C::c |",
            "/compare?target=",
        ],
    );

    // Somebody copies the comment, marks and all.
    forge.pull_request().comments.get_mut(&5).unwrap()["body"] = first.clone().into();
    forge.gate(&project, XPU).ok();
    project.upload(ROCM, 2, "&pull_request=7&attempt=2", lettered("..."));
    forge.gate(&project, ROCM).ok();
    let body = forge.only_comment();
    says(&body, &["gate passed: rocm/mi350", "gate passed: xpu/pvc"]);
    assert!(!body.contains("gate failed"), "{body}");
    assert_eq!(forge.pull_request().comments[&5]["body"], first);
}

#[test]
fn eight_jobs_at_once_lose_no_section() {
    let project = with_a_pull_request();
    let forge = Forge::start(&GITLAB);
    let platforms: Vec<_> = (0..8).map(|number| format!("npu/n{number}")).collect();
    let comment_after_all_jobs = || {
        std::thread::scope(|scope| {
            for platform in &platforms {
                scope.spawn(|| forge.gate(&project, platform));
            }
        });
        forge.only_comment()
    };

    let added = comment_after_all_jobs();
    assert_eq!(added.matches("gate undecided").count(), 8, "{added}");

    for platform in &platforms {
        project.upload(platform, 1, "", lettered("..."));
        project.upload(platform, 2, "&pull_request=7", lettered("F.."));
    }
    let edited = comment_after_all_jobs();
    assert_eq!(edited.matches("gate failed").count(), 8, "{edited}");
    assert!(!edited.contains("undecided"), "{edited}");
}

#[test]
fn an_outage_or_a_rate_limit_does_not_leave_an_earlier_pass_standing() {
    let project = with_a_pull_request();
    let forge = Forge::start(&GITLAB);
    forge.gate(&project, XPU).ok();

    forge.pull_request().failures = vec![
        ("GET /user", response(502, "Bad gateway")),
        ("PUT", response_with(429, "retry-after: 1")),
        ("PUT", response_with(403, &quota_used_up("x-", 1))),
    ];
    project.upload(XPU, 2, "&pull_request=7&attempt=2", lettered("F.."));
    assert_eq!(forge.gate(&project, XPU).code, 1);
    assert!(forge.pull_request().failures.is_empty());
    let body = forge.only_comment();
    assert!(
        body.contains("gate failed") && !body.contains("gate passed"),
        "{body}"
    );
}

#[test]
fn a_comment_that_cannot_be_updated_is_reported() {
    let project = with_a_pull_request();
    for (api, status, prefix) in [(&GITHUB, 403, "x-"), (&GITLAB, 429, "")] {
        let forge = Forge::start(api);
        let for_an_hour = response_with(status, &quota_used_up(prefix, 3600));
        forge.pull_request().failures = vec![("GET", for_an_hour)];

        let ran = forge.gate(&project, ROCM);
        assert_eq!(ran.code, 1);
        says(ran.out, &["may show an earlier verdict"]);
        says(
            ran.err,
            &["error: ", "could not be updated", "asks to wait"],
        );
        assert_eq!(forge.mock.requests().len(), 1);
    }
}

#[test]
fn a_server_that_gives_no_verdict_does_not_leave_an_earlier_pass_standing() {
    let project = with_a_pull_request();
    let forge = Forge::start(&GITHUB);
    forge.gate(&project, XPU).ok();

    let down = Mock::start(|_, _| response(502, ""));
    let flags = format!("{XPU} --url {} --retries 0", down.url);
    assert_eq!(forge.gate(&project, &flags).code, 3);
    let body = forge.only_comment();
    assert!(
        body.contains("gave no verdict") && !body.contains("gate passed"),
        "{body}"
    );
}

#[test]
fn the_verdict_stands_where_the_job_may_not_comment() {
    let project = with_a_pull_request();
    let github = Forge::start(&GITHUB);
    for (platform, code) in [(ROCM, 1), (XPU, 0)] {
        let ran = github.gate_with_token(&project, platform, "reader");
        assert_eq!(ran.code, code);
        says(
            ran.err,
            &[
                "no comment was written, and the verdict stands",
                "403",
                "fork",
            ],
        );
    }

    let gitlab = Forge::start(&GITLAB);
    let without_token = gitlab.gate_with_token(&project, XPU, "");
    says(without_token.err, &["GITLAB_TOKEN"]);
}

//! Attaches each comment of a YAML, JSON or Python file to the line that it is about.

use std::rc::Rc;

use foldhash::HashMap;
use regex::regex;

use crate::formats::text;

/// The comments on one line.
#[derive(Default)]
pub struct Comments {
    /// On the lines directly above.
    pub above: String,
    /// At the line's end.
    pub beside: String,
    /// Indented below the line, and directly above none of the lines there.
    pub within: String,
    pub follows_empty_line: bool,
}

impl Comments {
    /// Leaves out the comments inside a block, which may be about only some of its items.
    pub fn on_the_line(&self) -> String {
        format!("{} {}", self.above, self.beside).trim().to_owned()
    }
}

#[derive(Default)]
pub struct CommentsByLine {
    lines: HashMap<usize, Rc<Comments>>,
    none: Rc<Comments>,
}

impl CommentsByLine {
    pub fn at(&self, line: usize) -> Rc<Comments> {
        Rc::clone(self.lines.get(&line).unwrap_or(&self.none))
    }
}

/// True for a comment that is an entry which somebody switched off, and so is no reason.
pub fn is_an_entry(comment: &str) -> bool {
    let entry = regex!(
        r#"(?x) ^(?: ["'][^\s"']+["'](?:,|$) | \S+\.py::\S+(?:$|.*\]$|\ +(?:SKIP|XFAIL|UNSTABLE)\b)
        | \S+\ (?:SKIP|XFAIL)\ \( | \S+,(?:Fail|Crash|Timeout)$ )"#
    );
    entry.is_match(comment)
}

/// `found` has the comments that the parser saw, by line. A line that is only a comment starts with one of `marks`.
pub fn attach(text: &str, found: &HashMap<usize, String>, marks: &[&str]) -> CommentsByLine {
    let mut attached = HashMap::<usize, Comments>::default();
    // Each with its indentation: the lines whose blocks are open, and the comments since the last of them.
    let mut open = Vec::<(usize, usize)>::new();
    let mut waiting = Vec::<(usize, &str)>::new();
    let mut follows_empty_line = false;
    for (line, written) in (1..).zip(text.lines().chain([""])) {
        let content = written.trim_start();
        let comment = found.get(&line);
        let indentation = written.len() - content.len();
        if let Some(comment) =
            comment.filter(|_| marks.iter().any(|mark| content.starts_with(mark)))
        {
            // The later lines of a `/* … */` comment stand one further in.
            let depth = indentation.saturating_sub(content.starts_with('*').into());
            waiting.extend((!is_an_entry(comment)).then_some((depth, comment.as_str())));
            continue;
        }
        for (depth, comment) in waiting.drain(..) {
            if !content.is_empty() && depth <= indentation {
                attached
                    .entry(line)
                    .or_default()
                    .above
                    .extend([" ", comment]);
            } else if let Some((_, parent)) = open.iter().rfind(|(outer, _)| *outer < depth) {
                attached
                    .entry(*parent)
                    .or_default()
                    .within
                    .extend([" ", comment]);
            }
        }
        if content.is_empty() {
            follows_empty_line = true;
            continue;
        }
        if follows_empty_line || comment.is_some() {
            let own = attached.entry(line).or_default();
            own.beside = comment.cloned().unwrap_or_default();
            own.follows_empty_line = std::mem::take(&mut follows_empty_line);
        }
        open.truncate(open.partition_point(|(outer, _)| *outer < indentation));
        open.push((indentation, line));
    }
    let cleaned = |(line, mut comments): (usize, Comments)| {
        for comment in [
            &mut comments.above,
            &mut comments.beside,
            &mut comments.within,
        ] {
            *comment = text::message(comment);
        }
        (line, Rc::new(comments))
    };
    CommentsByLine {
        lines: attached.into_iter().map(cleaned).collect(),
        ..CommentsByLine::default()
    }
}

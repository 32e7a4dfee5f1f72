//! Attaches each comment of a YAML, JSON or Python file to the line that it is about.

use std::mem::take;
use std::rc::Rc;

use foldhash::HashMap;
use regex::regex;

use super::file;
use crate::formats::text;

/// The comments that are about one line.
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
    /// Returns the comments above and beside the line.
    ///
    /// Those within its block are left out, since they may be about only some of its items.
    pub fn on_the_line(&self) -> String {
        format!("{} {}", self.above, self.beside).trim().to_owned()
    }

    fn cleaned(self) -> Self {
        Self {
            above: text::message(&self.above),
            beside: text::message(&self.beside),
            within: text::message(&self.within),
            follows_empty_line: self.follows_empty_line,
        }
    }
}

#[derive(Default)]
pub struct CommentsByLine {
    lines: HashMap<usize, Rc<Comments>>,
    /// Shared by all the lines that have no comments.
    none: Rc<Comments>,
}

impl CommentsByLine {
    pub fn at(&self, line: usize) -> Rc<Comments> {
        Rc::clone(self.lines.get(&line).unwrap_or(&self.none))
    }
}

/// Whether a comment is an entry that somebody switched off, and so is no reason.
pub fn is_commented_out_entry(comment: &str) -> bool {
    let entry = regex!(
        r#"(?x) ^(?:
            # A name in quotes.
            ["'][^\s"']+["'] (?:,|$)
            # A pytest node id.
            | \S+\.py::\S+ (?: $ | .*\]$ | \ +(?:SKIP|XFAIL|UNSTABLE)\b )
            # A line of TensorRT-LLM's waives.
            | \S+\ (?:SKIP|XFAIL)\ \(
            # A line of Mesa's fails.
            | \S+,(?:Fail|Crash|Timeout)$
        )"#
    );
    entry.is_match(comment)
}

/// Returns the text of a `#` comment without the marks and rules around it.
pub fn trim_hash_comment(comment: &str) -> &str {
    comment.trim_matches(['#', '=', ' ', '\t'])
}

/// Decides which line each comment is about.
///
/// `found` has the comments that the parser saw, by line. A line that is only a comment starts
/// with one of `marks`.
pub fn attach(text: &str, found: &HashMap<usize, String>, marks: &[&str]) -> CommentsByLine {
    let mut attacher = Attacher::default();
    for (line, written) in file::numbered_lines(text) {
        let content = written.trim_start();
        let indentation = written.len() - content.len();
        let starts_with_mark = marks.iter().any(|mark| content.starts_with(mark));

        match found.get(&line) {
            Some(comment) if starts_with_mark => {
                attacher.comment_line(comment, content, indentation);
            }
            _ if content.is_empty() => attacher.empty_line(),
            comment => attacher.code_line(line, indentation, comment),
        }
    }
    attacher.finish()
}

/// Goes through a file's lines in order.
#[derive(Default)]
struct Attacher<'a> {
    attached: HashMap<usize, Comments>,
    /// From the outermost to the innermost.
    open_blocks: Vec<OpenBlock>,
    /// The comments since the last line of code. What follows them decides what they are about.
    pending: Vec<PendingComment<'a>>,
    follows_empty_line: bool,
}

/// A line of code whose indented block may still go on.
struct OpenBlock {
    line: usize,
    indentation: usize,
}

struct PendingComment<'a> {
    text: &'a str,
    indentation: usize,
}

impl<'a> Attacher<'a> {
    fn comment_line(&mut self, text: &'a str, content: &str, mut indentation: usize) {
        if is_commented_out_entry(text) {
            return;
        }
        // The later lines of a `/* … */` comment stand one column further in.
        if content.starts_with('*') {
            indentation = indentation.saturating_sub(1);
        }
        self.pending.push(PendingComment { text, indentation });
    }

    fn empty_line(&mut self) {
        for comment in take(&mut self.pending) {
            self.attach_to_block(&comment);
        }
        self.follows_empty_line = true;
    }

    fn code_line(&mut self, line: usize, indentation: usize, beside: Option<&String>) {
        for comment in take(&mut self.pending) {
            if comment.indentation <= indentation {
                let comments = self.attached.entry(line).or_default();
                comments.above.extend([" ", comment.text]);
            } else {
                self.attach_to_block(&comment);
            }
        }

        if self.follows_empty_line || beside.is_some() {
            let comments = self.attached.entry(line).or_default();
            comments.beside = beside.cloned().unwrap_or_default();
            comments.follows_empty_line = self.follows_empty_line;
        }
        self.follows_empty_line = false;

        let blocks = &mut self.open_blocks;
        blocks.truncate(blocks.partition_point(|block| block.indentation < indentation));
        blocks.push(OpenBlock { line, indentation });
    }

    /// Attaches a comment that is directly above no line to the block in which it is indented.
    fn attach_to_block(&mut self, comment: &PendingComment<'_>) {
        let mut blocks = self.open_blocks.iter();
        if let Some(block) = blocks.rfind(|block| block.indentation < comment.indentation) {
            let comments = self.attached.entry(block.line).or_default();
            comments.within.extend([" ", comment.text]);
        }
    }

    fn finish(mut self) -> CommentsByLine {
        // The file's end closes the last comments as an empty line does.
        self.empty_line();
        let mut by_line = CommentsByLine::default();
        for (line, comments) in self.attached {
            by_line.lines.insert(line, Rc::new(comments.cleaned()));
        }
        by_line
    }
}

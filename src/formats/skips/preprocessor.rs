//! Follows the C preprocessor's `#if` and `#define` lines, to know which architectures read a line.

use foldhash::HashMap;

use super::FileError;
use super::builder::{ListBuilder, MAX_VALUES};

const MAX_WORD_BYTES: usize = 100;
const MAX_DEPTH: usize = 64;
const MAX_MACROS: usize = 1000;
/// A condition with any of these is more than a choice of architectures, such as `A || B`.
const UNSUPPORTED_OPERATORS: [char; 5] = ['!', '&', '<', '>', '='];

/// A set of architectures.
#[derive(Clone)]
pub enum Targets {
    All,
    Only(Vec<String>),
}

impl Targets {
    const NONE: Self = Self::Only(Vec::new());

    fn union(self, other: Self) -> Self {
        let (Self::Only(mut architectures), Self::Only(more)) = (self, other) else {
            return Self::All;
        };
        for architecture in more {
            // One too many is kept, so that an entry with these targets is refused.
            if architectures.len() <= MAX_VALUES && !architectures.contains(&architecture) {
                architectures.push(architecture);
            }
        }
        Self::Only(architectures)
    }

    fn intersection(self, other: &Self) -> Self {
        match self {
            Self::All => other.clone(),
            Self::Only(mut architectures) => {
                architectures.retain(|architecture| other.contains(architecture));
                Self::Only(architectures)
            }
        }
    }

    fn contains(&self, architecture: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(architecture)),
        }
    }
}

pub struct Preprocessor {
    /// The targets outside any block.
    file_targets: Targets,
    /// The targets of each open `#if`, from the outermost to the innermost.
    open_blocks: Vec<Targets>,
    /// The targets on which each macro is defined.
    macros: HashMap<String, Targets>,
}

impl Preprocessor {
    pub fn new(file_targets: Targets) -> Self {
        Self {
            file_targets,
            open_blocks: Vec::new(),
            macros: HashMap::default(),
        }
    }

    /// Returns the architectures that read the current line.
    pub fn targets(&self) -> &Targets {
        self.open_blocks.last().unwrap_or(&self.file_targets)
    }

    /// Returns the number of open blocks.
    pub fn depth(&self) -> usize {
        self.open_blocks.len()
    }

    /// Applies one directive, given without its `#`.
    pub fn follow(
        &mut self,
        directive: &str,
        line: usize,
        list: &mut ListBuilder,
    ) -> Result<(), FileError> {
        let directive = without_comment(directive);
        let mut words = words_in(directive);
        let keyword = words.next().unwrap_or_default();

        if matches!(keyword, "endif" | "else" | "elif") {
            let closed_block = self.open_blocks.pop();
            if closed_block.is_none() {
                return Err(FileError::invalid(line, format!("#{keyword} has no #if")));
            }
        }
        match keyword {
            "define" => self.define(words.next().unwrap_or_default()),
            "if" | "ifdef" | "elif" if !directive.contains(UNSUPPORTED_OPERATORS) => {
                self.open_block_for_any(words);
            }
            "if" | "ifdef" | "elif" | "ifndef" | "else" => {
                let warning = format!(
                    "#{directive} names no set of architectures, so its tests count for all of them"
                );
                list.warn(line, &warning);
                self.open_blocks.push(self.targets().clone());
            }
            _ => {}
        }

        if self.depth() > MAX_DEPTH || self.macros.len() > MAX_MACROS {
            let problem =
                format!("a list can nest #if {MAX_DEPTH} deep, and define {MAX_MACROS} macros");
            return Err(FileError::invalid(line, problem));
        }
        Ok(())
    }

    /// Defines a macro on the current targets, in addition to those that have it already.
    fn define(&mut self, name: &str) {
        let earlier_targets = self.macros.remove(name).unwrap_or(Targets::NONE);
        let targets = earlier_targets.union(self.targets().clone());
        self.macros.insert(name.to_owned(), targets);
    }

    /// Opens a block for those of the current targets on which any of the words is true.
    fn open_block_for_any<'a>(&mut self, words: impl Iterator<Item = &'a str>) {
        let mut targets = Targets::NONE;
        for word in words.take(MAX_VALUES + 1) {
            targets = targets.union(self.targets_where_true(word));
        }
        self.open_blocks.push(targets.intersection(self.targets()));
    }

    /// A word that the file does not define is taken for an architecture.
    fn targets_where_true(&self, word: &str) -> Targets {
        match word {
            "COMMON" | "1" => Targets::All,
            "0" => Targets::NONE,
            _ => match self.macros.get(word) {
                Some(targets) => targets.clone(),
                None => Targets::Only(vec![word.to_owned()]),
            },
        }
    }
}

fn without_comment(directive: &str) -> &str {
    let before_line_comment = directive.split("//").next().unwrap_or_default();
    before_line_comment.split("/*").next().unwrap_or_default()
}

/// Returns the keyword and the names in a directive, without operators and `defined`.
fn words_in(directive: &str) -> impl Iterator<Item = &str> {
    directive
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty() && *word != "defined")
        .map(|word| &word[..word.len().min(MAX_WORD_BYTES)])
}

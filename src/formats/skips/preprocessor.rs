//! Follows the C preprocessor's `#if` and `#define` lines, to know which architectures read a line.

use foldhash::HashMap;

use super::FileError;
use super::builder::{ListBuilder, MAX_VALUES};

const MAX_WORD_BYTES: usize = 100;
const MAX_DEPTH: usize = 64;
const MAX_MACROS: usize = 1000;

#[derive(Clone)]
pub enum Targets {
    All,
    Only(Vec<String>),
}

impl Targets {
    fn or(self, other: Self) -> Self {
        let (Self::Only(mut named), Self::Only(more)) = (self, other) else {
            return Self::All;
        };
        for architecture in more {
            // One too many is kept, so that the entry is refused.
            if named.len() <= MAX_VALUES && !named.contains(&architecture) {
                named.push(architecture);
            }
        }
        Self::Only(named)
    }

    fn and(self, other: &Self) -> Self {
        match (self, other) {
            (own, Self::All) => own,
            (Self::All, other) => other.clone(),
            (Self::Only(named), Self::Only(others)) => Self::Only(
                named
                    .into_iter()
                    .filter(|one| others.iter().any(|it| it.eq_ignore_ascii_case(one)))
                    .collect(),
            ),
        }
    }
}

pub struct Preprocessor {
    of_file: Targets,
    open_blocks: Vec<Targets>,
    /// Where each is defined.
    macros: HashMap<String, Targets>,
}

impl Preprocessor {
    pub fn new(of_file: Targets) -> Self {
        Self {
            of_file,
            open_blocks: Vec::new(),
            macros: HashMap::default(),
        }
    }

    pub fn targets(&self) -> &Targets {
        self.open_blocks.last().unwrap_or(&self.of_file)
    }

    pub fn depth(&self) -> usize {
        self.open_blocks.len()
    }

    pub fn follow(
        &mut self,
        directive: &str,
        line: usize,
        list: &mut ListBuilder,
    ) -> Result<(), FileError> {
        let directive = directive
            .split("//")
            .next()
            .and_then(|code| code.split("/*").next())
            .unwrap_or_default();
        let mut words = (directive.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
            .filter(|word| !word.is_empty() && *word != "defined")
            .map(|word| &word[..word.len().min(MAX_WORD_BYTES)]);
        let keyword = words.next().unwrap_or_default();
        if matches!(keyword, "endif" | "else" | "elif") && self.open_blocks.pop().is_none() {
            return Err(FileError::Invalid(line, format!("#{keyword} has no #if")));
        }
        match keyword {
            "define" => {
                let name = words.next().unwrap_or_default();
                let elsewhere = self
                    .macros
                    .remove(name)
                    .unwrap_or(Targets::Only(Vec::new()));
                self.macros
                    .insert(name.to_owned(), elsewhere.or(self.targets().clone()));
            }
            "if" | "ifdef" | "elif" if !directive.contains(['!', '&', '<', '>', '=']) => {
                let choices = words.take(MAX_VALUES + 1).map(|word| self.meaning(word));
                self.open_blocks.push(
                    choices
                        .fold(Targets::Only(Vec::new()), Targets::or)
                        .and(self.targets()),
                );
            }
            "if" | "elif" | "ifdef" | "ifndef" | "else" => {
                let warning = format!(
                    "#{directive} names no set of architectures, so its tests count for all of them"
                );
                list.warn(line, &warning);
                self.open_blocks.push(self.targets().clone());
            }
            _ => {}
        }
        if self.depth() > MAX_DEPTH || self.macros.len() > MAX_MACROS {
            let limits =
                format!("a list can nest #if {MAX_DEPTH} deep, and define {MAX_MACROS} macros");
            return Err(FileError::Invalid(line, limits));
        }
        Ok(())
    }

    fn meaning(&self, word: &str) -> Targets {
        match word {
            "COMMON" | "1" => Targets::All,
            "0" => Targets::Only(Vec::new()),
            _ => self
                .macros
                .get(word)
                .cloned()
                .unwrap_or_else(|| Targets::Only(vec![word.to_owned()])),
        }
    }
}

//! Takes entries out of a list's files, and leaves every other byte as it was.

use std::collections::BTreeSet;
use std::mem::replace;

use itertools::Itertools;

use super::builder::EntryKey;
use super::{SkipList, hip_yaml, read};
use crate::formats::text;
use crate::parity::ledger::skip_lists::SkipEntry;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A test that is listed twice is one entry, so its second line shows only once the first is gone.
/// A file is therefore edited in rounds.
const MAX_ROUNDS: usize = 10;

/// How a file's entries are written, which decides what must be deleted to remove one.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// An entry is a line.
    Lines,
    /// An entry is a field below a test's name.
    HipYaml,
}

/// Each file's name and content.
type Files = Vec<(String, Vec<u8>)>;

/// Identifies an entry even after its line has changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EntryId {
    file: String,
    key: EntryKey,
}

impl EntryId {
    fn of(entry: &SkipEntry) -> Self {
        Self {
            file: entry.file.clone(),
            key: EntryKey::of(entry),
        }
    }
}

/// Removes the entries for which `is_unwanted` is true, as far as that is safe.
///
/// Returns the files, and the entries that are left to remove by hand, with their new lines.
pub fn remove_entries(
    files: Files,
    list: SkipList,
    is_unwanted: &[bool],
) -> (Files, Vec<SkipEntry>) {
    let mut unwanted = BTreeSet::new();
    for (entry, &is_unwanted) in list.entries.iter().zip(is_unwanted) {
        if is_unwanted {
            unwanted.insert(EntryId::of(entry));
        }
    }
    let mut removal = Removal {
        wanted: other_entries(&list, &unwanted),
        unwanted,
        files,
        list,
    };

    for file_index in 0..removal.files.len() {
        for _ in 0..MAX_ROUNDS {
            let has_changed = removal.edit_file(file_index);
            if !has_changed {
                break;
            }
        }
    }

    let mut left_over = removal.list.entries;
    left_over.retain(|entry| removal.unwanted.contains(&EntryId::of(entry)));
    (removal.files, left_over)
}

struct Removal {
    files: Files,
    /// What `files` read as.
    list: SkipList,
    unwanted: BTreeSet<EntryId>,
    /// The entries that must stay, in their order.
    wanted: Vec<EntryId>,
}

impl Removal {
    /// Deletes the unwanted entries' lines from one file, and returns whether it has changed.
    ///
    /// The edit is undone unless the files then still give exactly the wanted entries.
    fn edit_file(&mut self, file_index: usize) -> bool {
        let Some(edited) = self.edited_content(file_index) else {
            return false;
        };
        let original = self.replace_content(file_index, edited);

        match read(&self.files) {
            Ok(list) if other_entries(&list, &self.unwanted) == self.wanted => self.list = list,
            // A file that has lost its last entry may not read as a list at all.
            Err(_) if self.wanted.is_empty() => self.list = SkipList::default(),
            _ => {
                self.replace_content(file_index, original);
                return false;
            }
        }
        true
    }

    fn replace_content(&mut self, file_index: usize, new_content: Vec<u8>) -> Vec<u8> {
        let (_name, content) = &mut self.files[file_index];
        replace(content, new_content)
    }

    /// Returns a file without the lines of the unwanted entries, or None if no line can go.
    fn edited_content(&self, file_index: usize) -> Option<Vec<u8>> {
        let (name, content) = &self.files[file_index];
        let name = text::name(name);
        let layout = *self.list.layouts.get(name.as_ref())?;
        // Zero bytes mean UTF-16, in which a line does not end at the byte of its line feed.
        if content.contains(&0) {
            return None;
        }

        let body = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);
        let lines = body.split_inclusive(|byte| *byte == b'\n').collect_vec();
        let entries = self.list.entries.iter().filter(|entry| entry.file == name);
        let (going, staying): (Vec<_>, Vec<_>) =
            entries.partition(|entry| self.unwanted.contains(&EntryId::of(entry)));
        let deleted = lines_to_delete(&lines, layout, &going, &staying);
        if deleted.is_empty() {
            return None;
        }

        let byte_order_mark = &content[..content.len() - body.len()];
        let mut edited = byte_order_mark.to_vec();
        for (index, line) in lines.iter().enumerate() {
            if !deleted.contains(&index) {
                edited.extend_from_slice(line);
            }
        }
        Some(edited)
    }
}

fn other_entries(list: &SkipList, unwanted: &BTreeSet<EntryId>) -> Vec<EntryId> {
    let ids = list.entries.iter().map(EntryId::of);
    ids.filter(|id| !unwanted.contains(id)).collect()
}

/// Returns the indexes of the lines that hold the entries in `going`.
fn lines_to_delete(
    lines: &[&[u8]],
    layout: Layout,
    going: &[&SkipEntry],
    staying: &[&SkipEntry],
) -> BTreeSet<usize> {
    let needed_lines: BTreeSet<usize> = staying.iter().map(|entry| entry.line).collect();
    let mut deleted = BTreeSet::new();
    for entry in going {
        let Some(index) = entry.line.checked_sub(1) else {
            continue;
        };
        match layout {
            Layout::Lines if needed_lines.contains(&entry.line) => {}
            Layout::Lines => {
                deleted.insert(index);
            }
            Layout::HipYaml => {
                let field = if entry.permanent {
                    hip_yaml::UNSUPPORTED
                } else {
                    hip_yaml::DISABLED
                };
                deleted.extend(field_lines(lines, index, field));
            }
        }
    }
    deleted
}

/// Returns the indexes of the lines of one field of a test, without its comments.
///
/// If the test has no other field, the line with its name is included.
fn field_lines(lines: &[&[u8]], test_index: usize, field: &str) -> Vec<usize> {
    let block = block_below(lines, test_index);
    let Some(&first_index) = block.first() else {
        return Vec::new();
    };
    let field_indentation = indentation(lines[first_index]);
    let key_position = block.iter().position(|&index| {
        indentation(lines[index]) == field_indentation && has_key(lines[index], field)
    });
    let Some(key_position) = key_position else {
        return Vec::new();
    };

    let mut indexes = vec![block[key_position]];
    for &index in &block[key_position + 1..] {
        // A list's items and its closing bracket may be indented no further than its key.
        let continues_list = matches!(lines[index].trim_ascii(), [b'-' | b']', ..]);
        if indentation(lines[index]) <= field_indentation && !continues_list {
            break;
        }
        indexes.push(index);
    }

    if indexes.len() == block.len() {
        indexes.push(test_index);
    }
    indexes
}

/// Returns the indexes of the lines indented below a line, without comments and empty lines.
fn block_below(lines: &[&[u8]], parent_index: usize) -> Vec<usize> {
    let mut block = Vec::new();
    for (index, line) in lines.iter().enumerate().skip(parent_index + 1) {
        if matches!(line.trim_ascii(), [] | [b'#', ..]) {
            continue;
        }
        if indentation(line) <= indentation(lines[parent_index]) {
            break;
        }
        block.push(index);
    }
    block
}

fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

fn has_key(line: &[u8], key: &str) -> bool {
    let line = String::from_utf8_lossy(line.trim_ascii());
    let before_colon = line.split(':').next().unwrap_or_default();
    before_colon.trim_matches(['"', '\'', ' ']) == key
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Removes the entries named `old`. Returns the file, and the lines left to remove by hand.
    fn pruned(name: &str, text: &str) -> (String, Vec<usize>) {
        let files = vec![(name.to_owned(), text.as_bytes().to_vec())];
        let list = read(&files).expect("a list");
        let is_unwanted = list
            .entries
            .iter()
            .map(|entry| entry.test.contains("old"))
            .collect_vec();

        let (mut files, left_over) = remove_entries(files, list, &is_unwanted);
        let (_name, content) = files.remove(0);
        let left_over_lines = left_over.iter().map(|entry| entry.line).collect();
        (String::from_utf8(content).expect("text"), left_over_lines)
    }

    #[test]
    fn a_plain_list_keeps_its_mark_comments_and_line_ends() {
        let text = "\u{feff}A.old_1\r\n# Why\r\nA.old_2  # EX-1\r\n\r\n  A.kept\r\n\
                    A.old_1\r\n-A.old_3:A.other\r\nA.old_4";
        let expected = "\u{feff}# Why\r\n\r\n  A.kept\r\n-A.old_3:A.other\r\n";
        assert_eq!(pruned("skips.txt", text), (expected.into(), vec![4]));

        let only_entry = "# Why\nA.old\n";
        assert_eq!(pruned("skips.txt", only_entry), ("# Why\n".into(), vec![]));
    }

    #[test]
    fn a_hip_test_loses_its_field_and_keeps_its_level() {
        let text = "\
memory:
  Unit_kept:
    disabled: [amd_linux]
  Unit_old_a:
    level: 2
    # EX-1
    disabled:
    - amd_linux
    - amd_windows
    tags: [a]
  Unit_old_b:
    unsupported:
      targets: [
        amd_wsl
      ]
  Unit_old_d: {disabled: [amd_linux]}
";
        let expected = "\
memory:
  Unit_kept:
    disabled: [amd_linux]
  Unit_old_a:
    level: 2
    # EX-1
    tags: [a]
  Unit_old_d: {disabled: [amd_linux]}
";
        assert_eq!(pruned("memory.yaml", text), (expected.into(), vec![8]));
    }

    #[test]
    fn other_formats_are_left_alone() {
        let text = "{\n\"test_old (__main__.C)\": [\"https://example.com/1\", []]\n}";
        assert_eq!(pruned("disabled.json", text), (text.into(), vec![2]));
    }
}

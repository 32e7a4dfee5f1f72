//! Takes entries out of a list's files, and leaves every other byte as it was.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{SkipList, read};
use crate::formats::text;
use crate::parity::ledger::skip_lists::SkipEntry;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A test that is listed twice is one entry, so its second line shows only once the first is gone.
const MOST_REPEATS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Lines,
    HipYaml,
}

type Files = Vec<(String, Vec<u8>)>;
type Key = (String, String, Vec<String>, bool);

fn key(entry: &SkipEntry) -> Key {
    (
        entry.file.clone(),
        entry.test.clone(),
        entry.on.clone(),
        entry.permanent,
    )
}

/// Returns the files, and the entries that are still to be removed by hand, with their lines in those files.
///
/// A file changes only if it then reads as the same list without those entries.
pub fn without(mut files: Files, list: SkipList, is_unwanted: &[bool]) -> (Files, Vec<SkipEntry>) {
    let unwanted: BTreeSet<_> = list
        .entries
        .iter()
        .zip(is_unwanted)
        .filter(|(_, it)| **it)
        .map(|(entry, _)| key(entry))
        .collect();
    let kept = |list: &SkipList| {
        list.entries
            .iter()
            .map(key)
            .filter(|key| !unwanted.contains(key))
            .collect_vec()
    };
    let (wanted, mut list) = (kept(&list), list);
    for at in 0..files.len() {
        for _ in 0..MOST_REPEATS {
            let name = text::name(&files[at].0).into_owned();
            let Some(&layout) = list.layouts.get(&name) else {
                break;
            };
            let entries = list.entries.iter().filter(|entry| entry.file == name);
            let (going, staying): (Vec<_>, Vec<_>) =
                entries.partition(|entry| unwanted.contains(&key(entry)));
            let Some(edited) = edit(&files[at].1, layout, &going, &staying) else {
                break;
            };
            let before = std::mem::replace(&mut files[at].1, edited);
            // A file that has lost its last entry may no longer read as a list.
            let after = read(&files).or_else(|error| {
                if wanted.is_empty() {
                    Ok(SkipList::default())
                } else {
                    Err(error)
                }
            });
            match after.ok().filter(|after| kept(after) == wanted) {
                Some(after) => list = after,
                None => {
                    files[at].1 = before;
                    break;
                }
            }
        }
    }
    (
        files,
        list.entries
            .into_iter()
            .filter(|entry| unwanted.contains(&key(entry)))
            .collect(),
    )
}

/// None if no line can go.
fn edit(
    bytes: &[u8],
    layout: Layout,
    going: &[&SkipEntry],
    staying: &[&SkipEntry],
) -> Option<Vec<u8>> {
    let (mark, body) = bytes.split_at(if bytes.starts_with(BYTE_ORDER_MARK) {
        BYTE_ORDER_MARK.len()
    } else {
        0
    });
    let lines = body.split_inclusive(|byte| *byte == b'\n').collect_vec();
    let shared: BTreeSet<_> = staying.iter().map(|entry| entry.line).collect();
    let of_entry = |entry: &&SkipEntry| match (layout, entry.line.checked_sub(1)) {
        (Layout::Lines, Some(at)) if !shared.contains(&entry.line) => vec![at],
        (Layout::HipYaml, Some(at)) => field_lines(
            &lines,
            at,
            if entry.permanent {
                "unsupported"
            } else {
                "disabled"
            },
        ),
        _ => Vec::new(),
    };
    // In UTF-16 a line does not end at that byte.
    let dropped: BTreeSet<_> = going
        .iter()
        .filter(|_| !body.contains(&0))
        .flat_map(of_entry)
        .collect();
    let rest = lines
        .iter()
        .enumerate()
        .filter(|(at, _)| !dropped.contains(at))
        .map(|(_, line)| *line);
    (!dropped.is_empty()).then(|| std::iter::once(mark).chain(rest).collect_vec().concat())
}

/// The lines of one field of the test on line `at`, without comments. A test with no other field goes with it.
fn field_lines(lines: &[&[u8]], at: usize, field: &str) -> Vec<usize> {
    let content = |at: usize| lines[at].trim_ascii();
    let depth = |at: usize| lines[at].len() - lines[at].trim_ascii_start().len();
    let below = (at + 1..lines.len())
        .filter(|&line| !content(line).is_empty() && !content(line).starts_with(b"#"));
    let block = below
        .take_while(|&line| depth(line) > depth(at))
        .collect_vec();
    let is_key = |&line: &usize| {
        let name = content(line)
            .split(|byte| *byte == b':')
            .next()
            .unwrap_or_default();
        depth(line) == depth(block[0])
            && String::from_utf8_lossy(name).trim_matches(['"', '\'', ' ']) == field
    };
    let Some(start) = block.iter().position(is_key) else {
        return Vec::new();
    };
    let continues = |&&line: &&usize| {
        depth(line) > depth(block[0])
            || content(line).starts_with(b"-")
            || content(line).starts_with(b"]")
    };
    let own = &block[start..=start + block[start + 1..].iter().take_while(continues).count()];
    own.iter()
        .copied()
        .chain((own.len() == block.len()).then_some(at))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file without the entries that have `old` in their name, and the lines to remove by hand.
    fn pruned(name: &str, text: &str) -> (String, Vec<usize>) {
        let files = vec![(name.to_owned(), text.as_bytes().to_vec())];
        let list = read(&files).expect("a list");
        let is_unwanted = list
            .entries
            .iter()
            .map(|entry| entry.test.contains("old"))
            .collect_vec();
        let (files, by_hand) = without(files, list, &is_unwanted);
        (
            String::from_utf8(files[0].1.clone()).expect("text"),
            by_hand.iter().map(|entry| entry.line).collect(),
        )
    }

    #[test]
    fn a_plain_list_keeps_its_mark_comments_and_line_ends() {
        let text = "\u{feff}A.old_1\r\n# Why\r\nA.old_2  # EX-1\r\n\r\n  A.kept\r\nA.old_1\r\n-A.old_3:A.other\r\nA.old_4";
        assert_eq!(
            pruned("skips.txt", text),
            (
                "\u{feff}# Why\r\n\r\n  A.kept\r\n-A.old_3:A.other\r\n".into(),
                vec![4]
            )
        );
        assert_eq!(
            pruned("skips.txt", "# Why\nA.old\n"),
            ("# Why\n".into(), vec![])
        );
    }

    #[test]
    fn a_hip_test_loses_its_field_and_keeps_its_level() {
        let kept = "memory:\n  Unit_kept:\n    disabled: [amd_linux]\n  Unit_old_a:\n    level: 2\n    # EX-1\n";
        let flow = "  Unit_old_d: {disabled: [amd_linux]}\n";
        let text = format!(
            "{kept}    disabled:\n    - amd_linux\n    - amd_windows\n    tags: [a]\n  Unit_old_b:\n    unsupported:\n      targets: [\n        amd_wsl\n      ]\n{flow}"
        );
        assert_eq!(
            pruned("memory.yaml", &text),
            (format!("{kept}    tags: [a]\n{flow}"), vec![8])
        );
    }

    #[test]
    fn other_formats_are_left_alone() {
        let text = "{\n\"test_old (__main__.C)\": [\"https://example.com/1\", []]\n}";
        assert_eq!(pruned("disabled.json", text), (text.into(), vec![2]));
    }
}

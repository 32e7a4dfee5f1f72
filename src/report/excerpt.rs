//! Shortens messages so that their cause stays in view.

use itertools::Itertools;

use super::table::shortened;
use crate::parity::ledger::boilerplate::without_boilerplate;

/// About `most` characters. Boilerplate goes first, and then the middle, since a cause is often at the end.
pub fn excerpt(message: &str, most: usize) -> String {
    let text = condensed(message, most);
    cut(&text, usize::MAX, most)
}

/// As [`excerpt`], but messages that would look alike show where they differ.
pub fn excerpts<'a>(messages: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<String> {
    let texts = messages
        .into_iter()
        .map(|message| condensed(message, most))
        .collect_vec();
    let alike = texts
        .iter()
        .into_group_map_by(|text| cut(text, usize::MAX, most));
    let shared_start =
        |a: &str, b: &str| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let apart = |text: &String| {
        let others = alike[&cut(text, usize::MAX, most)]
            .iter()
            .filter(|other| **other != text);
        cut(
            text,
            others
                .take(100)
                .map(|other| shared_start(text, other))
                .max()
                .unwrap_or(usize::MAX),
            most,
        )
    };
    texts.iter().map(apart).collect()
}

fn condensed(message: &str, most: usize) -> String {
    match message.chars().nth(most) {
        Some(_) => without_boilerplate(message).split_whitespace().join(" "),
        None => message.to_owned(),
    }
}

/// The start, and the words around the character at `wanted` or else the last ones.
fn cut(text: &str, wanted: usize, most: usize) -> String {
    let letters = text.chars().collect_vec();
    if letters.len() <= most {
        return text.to_owned();
    }
    let room = most / 3;
    let start = wanted
        .saturating_sub(room / 2)
        .clamp(most - room, letters.len() - room);
    let word = (start..start + room / 2)
        .find(|&at| letters[at] == ' ')
        .map_or(start, |space| space + 1);
    let rest: String = letters[word..].iter().collect();
    format!(
        "{} {}",
        shortened(text, most - room),
        shortened(&rest, room)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boilerplate_goes_before_the_cause_does() {
        let wrapped = "rt.capi.state.Fail: [ONNXRuntimeError] : 6 : FAIL : Non-zero status code returned while running \
            Pad node. Name:'' Status Message: /src/core/cpu/pad.cc:39 rt::Status rt::Pad::Run(const std::string&) const \
            No such mode\n[truncated; full report in element text]";
        assert_eq!(
            excerpt(wrapped, 60),
            "FAIL : Pad node. pad.cc:39 No such mode"
        );
        let traceback = "torch.multiprocessing.Raised: worker 0:\nTraceback (most recent call last):\n  \
            File \"/a/b.py\", line 3, in f\n    g()\nValueError: no device";
        assert_eq!(
            excerpt(traceback, 60),
            "Raised: worker 0: ValueError: no device"
        );
        assert_eq!(excerpt("a.b.Error: it fits", 60), "a.b.Error: it fits");
    }

    #[test]
    fn long_messages_keep_their_end_or_what_tells_them_apart() {
        let filler = "é word ".repeat(30);
        assert!(excerpt(&format!("{filler}the cause"), 50).ends_with("word the cause"));
        let messages =
            ["Cast", "Relu"].map(|operator| format!("{filler}no kernel for {operator} {filler}"));
        let shown = excerpts(messages.iter().map(String::as_str), 60);
        assert!(
            shown[0].contains("Cast") && shown[1].contains("Relu"),
            "{shown:?}"
        );
        assert!(shown.iter().all(|text| text.chars().count() <= 63));
    }
}

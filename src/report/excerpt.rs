//! Shortens messages so that their cause stays in view.

use itertools::Itertools;

use super::table::shortened;
use crate::parity::ledger::boilerplate::without_boilerplate;

/// A message is compared with at most this many others that look like it, to bound the work.
const MAX_COMPARED: usize = 100;

/// Shortens a message to about `max_chars` characters.
///
/// Boilerplate is removed first, and then the middle, since the cause is often at the end.
pub fn excerpt(message: &str, max_chars: usize) -> String {
    let text = condensed(message, max_chars);
    cut(&text, Keep::End, max_chars)
}

/// Shortens each message as [`excerpt`] does, but those that would look alike show where they
/// differ.
pub fn excerpts<'a>(messages: impl IntoIterator<Item = &'a str>, max_chars: usize) -> Vec<String> {
    let texts = messages
        .into_iter()
        .map(|message| condensed(message, max_chars))
        .collect_vec();
    let by_excerpt = texts
        .iter()
        .into_group_map_by(|text| cut(text, Keep::End, max_chars));

    let mut excerpts = Vec::new();
    for text in &texts {
        let lookalikes = &by_excerpt[&cut(text, Keep::End, max_chars)];
        let difference = lookalikes
            .iter()
            .filter(|&&lookalike| lookalike != text)
            .take(MAX_COMPARED)
            .map(|lookalike| common_prefix_chars(text, lookalike))
            .max();
        let keep = difference.map_or(Keep::End, Keep::Around);
        excerpts.push(cut(text, keep, max_chars));
    }
    excerpts
}

fn common_prefix_chars(left: &str, right: &str) -> usize {
    let pairs = left.chars().zip(right.chars());
    pairs.take_while(|(left, right)| left == right).count()
}

/// Removes boilerplate and repeated white space, but only from a message that is too long.
fn condensed(message: &str, max_chars: usize) -> String {
    let is_too_long = message.chars().nth(max_chars).is_some();
    if is_too_long {
        without_boilerplate(message).split_whitespace().join(" ")
    } else {
        message.to_owned()
    }
}

/// Which part of a text to keep besides its start.
#[derive(Clone, Copy)]
enum Keep {
    End,
    /// The words around the character at this index.
    Around(usize),
}

/// Cuts a text that is too long. Two thirds of the result are its start, and one third is `keep`.
fn cut(text: &str, keep: Keep, max_chars: usize) -> String {
    let letters = text.chars().collect_vec();
    if letters.len() <= max_chars {
        return text.to_owned();
    }

    let tail_len = max_chars / 3;
    let head_len = max_chars - tail_len;
    let latest_start = letters.len() - tail_len;
    let mut tail_start = match keep {
        Keep::End => latest_start,
        Keep::Around(index) => index
            .saturating_sub(tail_len / 2)
            .clamp(head_len, latest_start),
    };

    // The tail begins with a whole word, if that costs less than half of it.
    let first_half = &letters[tail_start..tail_start + tail_len / 2];
    if let Some(space) = first_half.iter().position(|&letter| letter == ' ') {
        tail_start += space + 1;
    }

    let tail: String = letters[tail_start..].iter().collect();
    format!(
        "{} {}",
        shortened(text, head_len),
        shortened(&tail, tail_len)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boilerplate_goes_before_the_cause_does() {
        let wrapped = "rt.capi.state.Fail: [ONNXRuntimeError] : 6 : FAIL : \
            Non-zero status code returned while running Pad node. Name:'' Status Message: \
            /src/core/cpu/pad.cc:39 rt::Status rt::Pad::Run(const std::string&) const \
            No such mode\n[truncated; full report in element text]";
        assert_eq!(
            excerpt(wrapped, 60),
            "FAIL : Pad node. pad.cc:39 No such mode"
        );
        let traceback = "torch.multiprocessing.Raised: worker 0:\n\
            Traceback (most recent call last):\n  \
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

//! What a manifest keeps about the inside of a value, so that a change can be traced into it.
//!
//! A *part* is an item or an attribute. For `RATES = {"low": 1, "high": [2]}`, the contents of the dict
//! are the parts `['low']` and `['high']`, and the contents of the list are the part `[0]`. Contents are
//! found by the digest of their value, so a value that many names share is listed once.

use serde::{Deserialize, Serialize};

use livescope_digest::Digest;

/// How many levels of parts are listed below a dependency.
pub const MAX_LEVELS: usize = 3;

/// The parts of one value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The start of the value's digest.
    pub digest: String,
    /// How many parts the value has. Only the first may be listed.
    pub count: usize,
    /// The parts that are listed.
    pub parts: Vec<Part>,
}

impl Contents {
    /// Whether every part is listed.
    pub fn is_complete(&self) -> bool {
        self.parts.len() == self.count
    }
}

/// One item or attribute of a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// `.size`, `[0]` or, for a key that is text, its digest: `[<str 1a2b3c4d>]`.
    pub name: String,
    /// The text of that key, if it may be stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The text of that key, if it may be shown in a change but not stored.
    #[serde(skip)]
    pub unstored_key: Option<String>,
    /// As [`Dependency::value`](crate::Dependency::value).
    pub value: String,
    /// The start of the part's digest.
    pub digest: String,
}

impl Part {
    /// How Python spells the way to this part, if the text of its key is known.
    pub fn spelled_key(&self) -> Option<String> {
        self.key.as_ref().or(self.unstored_key.as_ref()).map(|key| format!("['{key}']"))
    }
}

/// Enough of a digest to tell parts apart. It only explains, and is never a cache key.
pub fn short(digest: Digest) -> String {
    format!("{digest:.16}")
}

/// Whether a dict's key reads as a name, such as `learning_rate`, `Unit price` or `layer12.weight`.
/// Tokens, addresses and identifiers of records do not, and may be secret.
pub fn reads_as_name(key: &str) -> bool {
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
        let capitals = letters.chars().filter(|it| it.is_uppercase()).count();
        let length = letters.chars().count();
        let is_plainly_cased = capitals == length || capitals <= 1 + length / 6;
        word.len() - letters.len() <= 4
            && length <= 15
            && letters.chars().all(char::is_alphabetic)
            && is_plainly_cased
    };
    key.chars().count() <= 40
        && key.chars().filter(char::is_ascii_digit).count() <= 4
        && key.split(['_', '-', ' ', '.', '(', ')', '%']).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::reads_as_name;

    #[test]
    fn names_are_told_from_tokens() {
        for name in ["high", "EUR", "Unit price (net)", "layer12.weight", "maxRetries", "größe", "2024", ""]
        {
            assert!(reads_as_name(name), "{name}");
        }
        for secret in [
            "sk-live-4eC39HqLyjWD",
            "hf_QmZxTrWpLkNbVcXs",
            "AKIAIOSFODNNEXAMPLE",
            "ada@example.org",
            "4111-1111-1111-1111",
            "9f86d081",
            "postgres://db",
            "it's",
            "a\nb",
        ] {
            assert!(!reads_as_name(secret), "{secret}");
        }
    }
}

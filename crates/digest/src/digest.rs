//! BLAKE3 digests, and the encoding that is fed to them.

use std::fmt;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Tag;

/// It changes whenever the encoding, or what it covers, does.
pub(crate) const PREFIX: &str = "ls3-";

/// A BLAKE3 digest. It prints as 64 hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    fn from_hex(text: &str) -> Option<Self> {
        blake3::Hash::from_hex(text).ok().map(|hash| Self(hash.into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

/// The cache key of a function. It prints as `ls3-` and 64 hex digits, or with an earlier prefix if it comes
/// from an older manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    /// Names the encoding.
    pub prefix: &'static str,
    /// What follows the prefix.
    pub digest: Digest,
}

impl Fingerprint {
    /// A key in today's encoding.
    pub fn new(digest: Digest) -> Self {
        Self { prefix: PREFIX, digest }
    }

    /// Reads a key in this or any earlier encoding.
    fn parse(text: &str) -> Option<Self> {
        let prefix = ["ls1-", "ls2-", PREFIX].into_iter().find(|prefix| text.starts_with(prefix))?;
        Some(Self { prefix, digest: Digest::from_hex(&text[prefix.len()..])? })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.prefix, self.digest)
    }
}

/// Enough for BLAKE3 to hash several chunks side by side.
const BLOCK: usize = 1 << 16;

/// Room for the fields of most nodes, so that the buffer need not grow by steps.
const USUAL_FIELDS: usize = 256;

/// Hashes a sequence of fields. No two sequences give the same bytes.
#[derive(Default)]
pub struct Encoder {
    pending: Vec<u8>,
    hasher: Option<Box<blake3::Hasher>>,
}

impl Encoder {
    /// A tag, the length of the content and the content.
    pub fn field(&mut self, tag: Tag, content: &[u8]) {
        self.open(tag, content.len());
        self.content(content);
    }

    /// Starts a field whose content comes in pieces.
    pub fn open(&mut self, tag: Tag, length: usize) {
        self.pending.reserve(USUAL_FIELDS);
        self.pending.push(tag as u8);
        let mut rest = length;
        while rest >= 0x80 {
            self.pending.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.pending.push(rest as u8);
    }

    /// The next piece of the field that [`open`](Self::open) started.
    pub fn content(&mut self, piece: &[u8]) {
        if self.pending.len() + piece.len() < BLOCK {
            return self.pending.extend_from_slice(piece);
        }
        self.hasher.get_or_insert_default().update(&self.pending).update(piece);
        self.pending.clear();
    }

    /// A field of text.
    pub fn text(&mut self, text: &str) {
        self.field(Tag::Text, text.as_bytes());
    }

    /// A field with a count or an index.
    pub fn number(&mut self, number: usize) {
        self.field(Tag::Count, &(number as u64).to_le_bytes());
    }

    /// A field with another digest.
    pub fn digest(&mut self, digest: Digest) {
        self.field(Tag::Digest, &digest.0);
    }

    /// The digest of the fields so far. The encoder starts afresh.
    pub fn finish(&mut self) -> Digest {
        let hash = match self.hasher.take() {
            Some(mut hasher) => hasher.update(&self.pending).finalize(),
            None => blake3::hash(&self.pending),
        };
        self.pending.clear();
        Digest(hash.into())
    }
}

/// Stores a type as the text that it prints as.
macro_rules! stored_as_text {
    ($type:ty, $parse:path) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not a digest"))
            }
        }
    };
}

stored_as_text!(Digest, Digest::from_hex);
stored_as_text!(Fingerprint, Fingerprint::parse);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_hashed_as_documented() {
        let long = vec![7; 3 * BLOCK];
        let mut encoder = Encoder::default();
        encoder.text("ab");
        encoder.field(Tag::Bytes, &long);
        encoder.field(Tag::Edge, &[]);
        let expected = [b"s\x02ab", &b"b\x80\x80\x0c"[..], &long, b"@\0"].concat();
        assert_eq!(encoder.finish(), Digest(blake3::hash(&expected).into()));
        assert_eq!(encoder.finish(), Digest(blake3::hash(b"").into()));
    }
}

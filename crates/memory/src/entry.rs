//! The record that is stored beside a result.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use livescope_observe::{Content, Digest, Trace};
use serde::{Deserialize, Serialize};

/// The result, in joblib's format, which a shelved reference loads by itself.
pub(crate) const OUTPUT: &str = "output.pkl";
/// The result again, pickled together with the changes that the run made to its arguments.
pub(crate) const CHANGES: &str = "changes.pkl";
/// Only `explain` reads it.
pub(crate) const MANIFEST: &str = "manifest.json";
/// An encoded [`Entry`], after its BLAKE3 hash.
pub(crate) const RECORD: &str = "entry.bin";

/// Where a function is defined. Functions of one name share a folder, so a script that is moved or imported hits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The source file of its module, or its notebook.
    pub source: String,
    pub name: String,
}

/// Its layout is part of the store's format, which the name of the store's folder gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub origin: Origin,
    /// The key of the function alone.
    pub code: Digest,
    /// The key of the arguments alone.
    pub arguments: Digest,
    pub created: SystemTime,
    pub duration: Duration,
    pub output: Content,
    /// The content of [`CHANGES`], and the shape of the arguments that it refers to.
    pub changes: Option<(Content, Digest)>,
    /// A pickle of the states in which the run left generators of random numbers. Empty if it used none.
    pub generators: Vec<u8>,
    pub definitions: Vec<Definition>,
    pub trace: Trace,
}

/// A class or function of the key that the result's pickle refers to by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub module: String,
    pub name: String,
    /// Its position among the key's definitions of that name.
    pub position: usize,
}

impl Entry {
    /// `None` if it is missing or damaged.
    pub fn read(folder: &Path) -> Option<Self> {
        let bytes = fs::read(folder.join(RECORD)).ok()?;
        let (checksum, record) = bytes.split_first_chunk()?;
        if blake3::hash(record).as_bytes() != checksum {
            return None;
        }
        postcard::from_bytes(record).ok()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let record = encode(self);
        [blake3::hash(&record).as_bytes(), &record[..]].concat()
    }
}

pub(crate) fn digest_of(value: &(impl Serialize + ?Sized)) -> Digest {
    blake3::hash(&encode(value)).into()
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("these types always serialize")
}

//! A size-limited cache of source texts.

use std::collections::HashMap;
use std::sync::Arc;

use livescope_runtime::Lock;
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::document::Document;

const MAX_NAMES: usize = 512;
const MAX_TEXT_BYTES: usize = 32 << 20;
const MAX_VERSIONS: usize = 4;

/// The texts seen under one file name, oldest first.
pub(super) type Versions = SmallVec<[Arc<Document>; MAX_VERSIONS]>;

#[derive(Default)]
struct CachedFile {
    versions: Versions,
    last_use: u64,
}

#[derive(Default)]
struct Table {
    entries: HashMap<Box<str>, CachedFile, ahash::RandomState>,
    text_bytes: usize,
    uses: u64,
}

static TABLE: Lock<Option<Table>> = Lock::new(None);

pub(super) fn versions(py: Python<'_>, name: &str) -> Versions {
    let found = TABLE.with(py, |table| {
        let table = table.as_mut()?;
        let entry = table.entries.get_mut(name)?;
        table.uses += 1;
        entry.last_use = table.uses;
        Some(entry.versions.clone())
    });
    found.unwrap_or_default()
}

/// Adds a version, and drops the least recently used texts. The newest stays, whatever its size.
pub(super) fn insert(py: Python<'_>, name: &str, document: Document) -> Arc<Document> {
    let document = Arc::new(document);
    // Documents hold Python objects, so they are dropped outside the lock.
    let mut evicted = Vec::new();
    TABLE.with(py, |table| {
        let table = table.get_or_insert_default();
        let size = |document: &Arc<Document>| document.text.as_str().len();
        table.uses += 1;
        table.text_bytes += size(&document);
        let entry = table.entries.entry(name.into()).or_default();
        entry.last_use = table.uses;
        if entry.versions.len() == MAX_VERSIONS {
            // Keep the oldest version, which is probably the one that was imported.
            evicted.push(entry.versions.remove(1));
            table.text_bytes -= size(&evicted[0]);
        }
        entry.versions.push(document.clone());
        while table.entries.len() > MAX_NAMES || table.text_bytes > MAX_TEXT_BYTES.max(size(&document)) {
            let Some(oldest) = table.entries.values_mut().min_by_key(|entry| entry.last_use) else { break };
            let version = oldest.versions.remove(0);
            table.text_bytes -= size(&version);
            evicted.push(version);
            table.entries.retain(|_, entry| !entry.versions.is_empty());
        }
    });
    document
}

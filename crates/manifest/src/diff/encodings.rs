//! Comparing manifests whose fingerprints have different encodings.

use super::{Change, by_name};
use crate::{Dependency, DependencyKind, Manifest};

/// How many of the names that only one manifest lists are spelled out.
const MAX_NAMES: usize = 8;

/// One change for the encoding, and one for each name whose shown value differs.
///
/// Encodings also differ in which names they list, so a name on one side alone may well have stayed the
/// same. It is mentioned with the encoding, and is no change of its own.
pub(super) fn by_shown_values(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let (mut changes, mut unpaired) = (Vec::new(), Vec::new());
    for mut entries in by_name(old, new) {
        if entries.old.is_empty() || entries.new.is_empty() {
            unpaired.extend(entries.old.iter().chain(&entries.new).take(1).map(|entry| &*entry.name));
            continue;
        }
        entries.drop_common(|entry| &entry.value);
        for (before, after) in entries.old.iter().zip(&entries.new) {
            if is_comparable(before) && is_comparable(after) {
                changes.push(Change::of(after, Some(before.value.clone()), Some(after.value.clone())));
            }
        }
    }
    let [before, after] = [old, new].map(|manifest| manifest.fingerprint.prefix.trim_end_matches('-'));
    let mut encoding = Change::of_setting("encoding", new, before, after);
    encoding.details = vec![format!("{encoding}, so only names and shown values are compared")];
    unpaired.sort_unstable();
    unpaired.dedup();
    if !unpaired.is_empty() {
        let more = if unpaired.len() > MAX_NAMES { " and more" } else { "" };
        unpaired.truncate(MAX_NAMES);
        encoding.details.push(format!("only one side lists {}{more}", unpaired.join(", ")));
    }
    changes.insert(0, encoding);
    changes
}

/// Whether every encoding shows this value in the same words. An import may be shown as its library's
/// release, and `<object>` stands for whatever an encoding has no words for.
fn is_comparable(entry: &Dependency) -> bool {
    entry.value != "<object>" && (entry.kind != DependencyKind::Import || !entry.value.starts_with('<'))
}

//! The workspace's interface as one rustdoc JSON file.
//!
//! cargo-semver-checks reads one crate at a time, so it takes an item that has moved to another crate,
//! and is re-exported from its old place, for removed. Merged into one crate, re-exports are followed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use xshell::Shell;

use crate::python::Venv;

/// Each crate's JSON, by the crate's name.
pub type Documents = BTreeMap<String, Value>;

/// Documents the libraries of the workspace that `sh` is in.
pub fn document(sh: &Shell, venv: &Venv, packages: &[&str], target_dir: &Path) -> Result<Documents> {
    let flags = "-Z unstable-options --output-format json --document-private-items --document-hidden-items";
    sh.remove_path(target_dir.join("doc"))?;
    venv.activated(sh, "cargo")
        .args(["doc", "--quiet", "--no-deps", "--lib"])
        .args(packages)
        .env("RUSTC_BOOTSTRAP", "1") // the JSON is not stable yet
        .env("RUSTDOCFLAGS", format!("{flags} --cap-lints allow"))
        .env("CARGO_TARGET_DIR", target_dir)
        .run()?;
    let mut documents = Documents::new();
    for file in sh.read_dir(target_dir.join("doc"))? {
        if let Some(name) = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")) {
            documents.insert(name.to_owned(), sh.read_file(&file)?.parse()?);
        }
    }
    Ok(documents)
}

/// The document of the crate `top`, with the items of all the others as its own.
pub fn merge(documents: &Documents, top: &str) -> Result<Value> {
    // Each document numbers its items from zero, so each gets a range of its own.
    let first_ids = (0..).step_by(1 << 20);
    let mut defined = HashMap::new();
    for (document, first_id) in documents.values().zip(first_ids.clone()) {
        for (id, summary) in summaries(document).filter(|(_, summary)| summary["crate_id"] == 0) {
            defined.insert((&summary["path"], &summary["kind"]), first_id + id);
        }
    }

    let mut merged = documents.get(top).with_context(|| format!("rustdoc wrote nothing for {top}"))?.clone();
    let (mut index, mut paths) = (Map::new(), Map::new());
    for ((name, document), first_id) in documents.iter().zip(first_ids) {
        let elsewhere: HashMap<u64, u64> = summaries(document)
            .filter(|(_, summary)| summary["crate_id"] != 0)
            .filter_map(|(id, summary)| Some((id, *defined.get(&(&summary["path"], &summary["kind"]))?)))
            .collect();
        let new_id = |id: u64| elsewhere.get(&id).copied().unwrap_or(first_id + id);
        for (table, merged_table) in [("index", &mut index), ("paths", &mut paths)] {
            for (id, entry) in entries(&document[table]).filter(|(id, _)| !elsewhere.contains_key(id)) {
                let mut entry = entry.clone();
                renumber(&mut entry, &new_id);
                merged_table.insert(new_id(id).to_string(), entry);
            }
        }
        if name == top {
            renumber(&mut merged["root"], &new_id);
        }
    }
    (merged["index"], merged["paths"]) = (index.into(), paths.into());
    Ok(merged)
}

/// The path and kind of each item that a document mentions. A crate id of 0 is the document's own.
fn summaries(document: &Value) -> impl Iterator<Item = (u64, &Value)> {
    entries(&document["paths"])
}

fn entries(table: &Value) -> impl Iterator<Item = (u64, &Value)> {
    table.as_object().into_iter().flatten().filter_map(|(id, entry)| Some((id.parse().ok()?, entry)))
}

/// Every number is an item's id, but for those under the keys that are skipped.
fn renumber(value: &mut Value, new_id: &impl Fn(u64) -> u64) {
    match value {
        Value::Number(number) => *value = number.as_u64().map(new_id).into(),
        Value::Array(parts) => parts.iter_mut().for_each(|part| renumber(part, new_id)),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| !matches!(key.as_str(), "span" | "crate_id" | "attrs"))
            .for_each(|(_, field)| renumber(field, new_id)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_re_export_leads_to_the_item_in_the_other_crate() {
        let moved = |crate_id| json!({"crate_id": crate_id, "path": ["lower", "Moved"], "kind": "struct"});
        let documents = Documents::from([
            (
                "lower".into(),
                json!({"root": 0, "index": {"7": {"id": 7, "name": "Moved", "span": [3]}}, "paths": {"7": moved(0)}}),
            ),
            (
                "upper".into(),
                json!({"root": 0, "index": {"0": {"id": 0, "use": {"id": 1}}}, "paths": {"1": moved(4)}}),
            ),
        ]);
        let merged = merge(&documents, "upper").unwrap();
        let item = |id: &Value| &merged["index"][id.to_string()];
        let target = item(&item(&merged["root"])["use"]["id"]);
        assert_eq!(*target, json!({"id": 7, "name": "Moved", "span": [3]}));
    }
}
